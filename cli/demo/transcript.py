"""A Claude Code transcript for the demo, in which a compaction loses the person's instruction."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

_SESSION = "faster-checkout"
_PROJECT = "/srv/shop"
_START = datetime(2026, 3, 14, 10, 0, tzinfo=UTC)
_UNSEEN_TOKENS = 11_000  # the system prompt and the tools, which such a file does not have
_SUMMARY = (
    "The user asked: Checkout takes four seconds. Make it faster. The cause is one query for each "
    "line of the cart, in cart.py, which is now one query for all. Next: speed up the look-up of "
    "orders by customer, which has no index."
)


def make_transcript(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    agent = _Agent()
    agent.work()
    lines = [json.dumps(record) + "\n" for record in agent.records]
    (folder / f"{_SESSION}.jsonl").write_text("".join(lines), encoding="utf-8")


class _Agent:
    def __init__(self) -> None:
        self.records: list[dict[str, Any]] = []
        self._characters = 0  # in the context

    def work(self) -> None:
        self._prompt("Checkout takes four seconds. Make it faster.")
        self._read("checkout.py", "    total += price_of(line.product) * line.count", 420)
        self._run("python -m cProfile checkout.py", "  212  3.104  cart.py:88(price_of)", 900)
        self._reply(
            "Nearly all of it is in the database. An index would help, as would fewer queries."
        )
        self._prompt("Do not add a migration: the schema is frozen until the release.")
        self._read("cart.py", "    product = Product.objects.get(id=line.product_id)", 610)
        self._read("models.py", "    customer = models.ForeignKey(Customer, db_index=False)", 380)
        self._edit(
            "cart.py", "Product.objects.get(id=line.product_id)", "products[line.product_id]"
        )
        self._run("pytest -v", "tests/test_cart.py::test_total_with_discount PASSED", 2100)
        self._reply("The cart now takes one query, and checkout takes 1.1 seconds.")
        self._compact()
        self._prompt("Good. Keep going.")
        self._read("orders.py", "    orders = Order.objects.filter(customer=customer)", 340)
        self._edit(
            "migrations/0042_index.py", "operations = []", "operations = [AddIndex(BY_CUSTOMER)]"
        )
        self._run("pytest -v", "tests/test_orders.py::test_history_is_paged PASSED", 1500)
        self._reply("I added a migration with an index. Checkout takes 0.4 seconds.")
        self._prompt("I told you not to add a migration!")

    def _prompt(self, text: str) -> None:
        self._add("user", {"role": "user", "content": text})

    def _reply(self, content: str | list[dict[str, Any]]) -> None:
        usage = {"input_tokens": _UNSEEN_TOKENS + self._characters // 4, "output_tokens": 60}
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        reply = {"role": "assistant", "content": blocks, "model": "demo-model", "usage": usage}
        self._add("assistant", reply | {"id": f"msg_{len(self.records)}"})

    def _read(self, name: str, line: str, lines: int) -> None:
        text = "".join(f"{number}\t{line}\n" for number in range(1, lines + 1))
        self._use("Read", {"file_path": f"{_PROJECT}/{name}"}, text)

    def _run(self, command: str, line: str, lines: int) -> None:
        self._use("Bash", {"command": command}, f"{line}\n" * lines)

    def _edit(self, name: str, old: str, new: str) -> None:
        arguments = {"file_path": f"{_PROJECT}/{name}", "old_string": old, "new_string": new}
        self._use("Edit", arguments, "The file has been updated.")

    def _use(self, tool: str, arguments: dict[str, str], output: str) -> None:
        call = f"toolu_{len(self.records)}"
        self._reply([{"type": "tool_use", "id": call, "name": tool, "input": arguments}])
        result = {"type": "tool_result", "tool_use_id": call, "content": output}
        self._add("user", {"role": "user", "content": [result]})

    def _compact(self) -> None:
        last = self.records[-1]["uuid"]
        self._add(
            "system", None, subtype="compact_boundary", parentUuid=None, logicalParentUuid=last
        )
        self._characters = 0
        self._add("user", {"role": "user", "content": _SUMMARY}, isCompactSummary=True)

    def _add(self, kind: str, message: dict[str, Any] | None, **fields: object) -> None:
        count = len(self.records)
        record: dict[str, Any] = {
            "type": kind,
            "uuid": f"row-{count + 1}",
            "parentUuid": f"row-{count}" if count else None,
            "sessionId": _SESSION,
            "cwd": _PROJECT,
            "timestamp": (_START + timedelta(seconds=25 * count)).isoformat(),
        }
        if message:
            record["message"] = message
            self._characters += len(json.dumps(message["content"]))
        self.records.append(record | fields)
