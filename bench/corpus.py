"""A seeded corpus of Claude Code and Codex sessions, of any size, made from a few real ones.

Each session is a copy of a sample with new ids, dates and binary data, in which words have
changed places with others that are about as common. So copies differ throughout, yet they
compress as the samples do. Some rare words are new in each copy, as in real work.
"""

import argparse
import base64
import json
import os
import random
import re
import uuid
from collections import Counter
from datetime import date, timedelta
from functools import cache
from itertools import count, cycle
from pathlib import Path

RARE_PHRASE = "the quokka ate my heliotrope"
CLAUDE_CODE, CODEX = "claude-code", "codex"
FOLDERS = {CLAUDE_CODE: ".claude/projects", CODEX: ".codex/sessions"}
# Those that agentsview reads too. Each host's first has compactions, as any long session does.
SAMPLES = {
    CLAUDE_CODE: [
        "compact-microcompact",
        "parallel-tools-cjk",
        "rewind",
        "compact-small",
        "image-missing-parents",
    ],
    CODEX: ["subagent-fork-two-compactions", "paginated", "compact-encrypted"],
}

# The fields that hold conversation text. Readers know a notice by how it opens, so that stays.
TEXT_FIELDS = {"text", "content", "thinking", "message", "output", "stdout", "summary", "input"}
TEXT_FIELDS |= {"arguments", "command", "prompt", "old_string", "new_string", "aggregated_output"}
OPENING = re.compile(r"(?:<|\[|This session is|Another language model|# AGENTS|Caveat:).{0,120}")
WORD = re.compile(r"(?<=[ \t(./])[A-Za-z]{3,24}(?=[ (.,/\n]|$)")
WORDS_PER_BAND = 16
NEW_WORD_CHANCE = 0.1

MARK = "\ue000"  # a private character, put on both sides of whatever varies
VARYING = re.compile(
    r"(?P<binary>(?<=[\",])[\w+/-]{200,}=*(?=\"))"
    r"|(?P<uuid>\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b)"
    r"|(?P<id>(?<=\")(?:msg|toolu|req|call|rs|fc|ctc)_[A-Za-z0-9]{16,}(?=\"))"
    r"|(?P<day>(?<=\")20\d\d-\d\d-\d\d(?=T))",
    re.ASCII,
)


def samples_folder():
    default = Path(__file__).parents[2] / "shared" / "samples"
    return Path(os.environ.get("FOLDBOOK_SAMPLES", default))


class Template:
    """A sample, cut into fixed text and slots such as `word:ledger` and `day:2026-03-14`."""

    def __init__(self, host, file):
        self.host = host
        records = list(map(json.loads, file.read_bytes().splitlines()))
        if host == CODEX:
            records = _as_own_thread(records)
            self.session_id = records[0]["payload"]["id"]
        else:
            self.session_id = next(r["sessionId"] for r in records if "sessionId" in r)
        text = _lines(map(_with_words_marked, records))
        text = VARYING.sub(lambda found: f"{MARK}{found.lastgroup}:{found[0]}{MARK}", text)
        self._pieces = text.split(MARK)
        self.slots = self._pieces[1::2]

    def filled(self, value_of):
        pieces = self._pieces.copy()
        pieces[1::2] = map(value_of, self.slots)
        return "".join(pieces)


def _as_own_thread(records):
    """Without the marks of a fork, or a reader may skip what the parent is thought to hold."""
    first, *rest = records
    kept = ("id", "timestamp", "cwd", "originator", "cli_version", "model_provider")
    kept += ("base_instructions", "history_mode", "git")
    payload = {key: value for key, value in first["payload"].items() if key in kept}
    first = first | {"payload": payload | {"source": "cli"}}
    return [first, *(record for record in rest if record["type"] != "session_meta")]


def _with_words_marked(value, field=None):
    if isinstance(value, dict):
        return {key: _with_words_marked(item, key) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_words_marked(item, field) for item in value]
    if not isinstance(value, str):
        return value
    value = value.replace(MARK, "")
    if field not in TEXT_FIELDS:
        return value
    opening = found[0] if (found := OPENING.match(value)) else ""
    return opening + WORD.sub(rf"{MARK}word:\g<0>{MARK}", value[len(opening) :])


def _lines(records):
    return "".join(json.dumps(r, ensure_ascii=False, separators=(",", ":")) + "\n" for r in records)


class Corpus:
    def __init__(self, samples, seed):
        self._chance = random.Random(seed)
        self._templates = [
            Template(host, samples / host / f"{name}.jsonl")
            for host, names in SAMPLES.items()
            for name in names
        ]
        slots = Counter(slot for template in self._templates for slot in template.slots)
        words = [slot[5:] for slot, _ in slots.most_common() if slot.startswith("word:")]
        self._words = words  # the commonest first
        self._rare_words = set(words[len(words) // 2 :])

    def write_home(self, home, size):
        """Writes sessions of about `size` bytes in all. One of them ends with the rare phrase."""
        files = []
        for template in cycle(self._templates):
            day = date(2026, 1, 1) + timedelta(self._chance.randrange(365))
            session_id = self._uuid()
            text = self._copy(template, session_id, day)
            if not files:
                text += self._turn(template.host, session_id, text, day, RARE_PHRASE)
            files.append(self._new_file(home, template.host, session_id, day))
            size -= files[-1].write_bytes(text.encode())
            if size <= 0:
                break
        return files

    def write_long_session(self, home, host, size, turns=1):
        """Writes one session of about `size` bytes. Gives its file, and turns that may follow."""
        template = next(template for template in self._templates if template.host == host)
        session_id, first_day, text = self._uuid(), date(2026, 1, 1), ""
        file = self._new_file(home, host, session_id, first_day)
        with file.open("wb") as stream:
            for number in count():
                day = first_day + timedelta(2 * number)
                text = _continuing(host, text, self._copy(template, session_id, day))
                stream.write(text.encode())
                if stream.tell() >= size:
                    break
        following = []
        for _ in range(turns):
            text = self._turn(host, session_id, text, day, self._sentence())
            following.append(text.encode())
        return file, following

    def _new_file(self, home, host, session_id, day):
        if host == CODEX:
            name = f"{day:%Y/%m/%d}/rollout-{day}T09-00-00-{session_id}.jsonl"
        else:
            name = f"-src-project{self._chance.randrange(8)}/{session_id}.jsonl"
        file = home / FOLDERS[host] / name
        file.parent.mkdir(parents=True, exist_ok=True)
        return file

    def _copy(self, template, session_id, first_day):
        words = self._exchanged_words()
        days = (slot[4:] for slot in template.slots if slot.startswith("day:"))
        shift = first_day - date.fromisoformat(next(days))

        @cache  # what was equal in the sample is equal in the copy
        def value_of(slot):
            kind, _, old = slot.partition(":")
            match kind:
                case "word":
                    return words[old]
                case "day":
                    return str(date.fromisoformat(old) + shift)
                case "uuid":
                    return session_id if old == template.session_id else self._uuid()
                case "id":
                    return f"{old.partition('_')[0]}_{self._chance.randbytes(12).hex()}"
                case _:  # the first bytes say what kind of data it is
                    noise = base64.b64encode(self._chance.randbytes(len(old))).decode()
                    return old[:64] + noise[: len(old) - 68] + old[-4:]

        return template.filled(value_of)

    def _exchanged_words(self):
        exchanged = {}
        for start in range(0, len(self._words), WORDS_PER_BAND):
            band = self._words[start : start + WORDS_PER_BAND]
            for old, new in zip(band, self._chance.sample(band, len(band)), strict=True):
                if old in self._rare_words and self._chance.random() < NEW_WORD_CHANCE:
                    new = new[:4] + self._chance.choice(self._words)[-4:]
                exchanged[old] = new
        return exchanged

    def _turn(self, host, session_id, before, day, prompt):
        """The lines of a prompt and a reply that follow the lines `before`."""
        at = {"timestamp": f"{day + timedelta(1)}T23:59:59.000Z"}
        reply = self._sentence()
        if host == CODEX:
            return _lines(at | record for record in _codex_turn(prompt, reply))
        answer = {"id": f"msg_{self._chance.randbytes(12).hex()}", "model": _last_model(before)}
        answer |= {"role": "assistant", "content": [{"type": "text", "text": reply}]}
        records, parent = [], _last_uuid(before)
        for message in ({"role": "user", "content": prompt}, answer):
            record = {"parentUuid": parent, "isSidechain": False, "sessionId": session_id}
            parent = self._uuid()
            records.append(record | {"type": message["role"], "message": message, "uuid": parent})
        return _lines(record | at for record in records)

    def _sentence(self):
        return " ".join(self._chance.choices(self._words[:2000], k=60))

    def _uuid(self):
        return str(uuid.UUID(bytes=self._chance.randbytes(16), version=4))


def _codex_turn(prompt, reply):
    for role, event, part, text in (
        ("user", "user_message", "input_text", prompt),
        ("assistant", "agent_message", "output_text", reply),
    ):
        item = {"type": "message", "role": role, "content": [{"type": part, "text": text}]}
        yield {"type": "response_item", "payload": item}
        yield {"type": "event_msg", "payload": {"type": event, "message": text}}


def _continuing(host, before, text):
    """A whole session's lines, changed to go on from the lines `before`."""
    if not before:
        return text
    if host == CODEX:
        return text.partition("\n")[2]
    return text.replace('"parentUuid":null', f'"parentUuid":"{_last_uuid(before)}"', 1)


def _last_uuid(text):
    records = map(json.loads, reversed(text.rstrip("\n").split("\n")))
    return next(record["uuid"] for record in records if "uuid" in record)


def _last_model(text):
    """A change of model can alter how earlier replies are sent, and is no ordinary turn."""
    records = map(json.loads, reversed(text.rstrip("\n").split("\n")))
    models = (record.get("message", {}).get("model") for record in records)
    return next(model for model in models if model and model != "<synthetic>")


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.corpus", description=__doc__)
    parser.add_argument("home", type=Path, help="a new folder, to be laid out as a home folder")
    parser.add_argument("--megabytes", type=float, default=100)
    parser.add_argument("--samples", type=Path, default=samples_folder())
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--long", action="store_true", help="one session for each host, and HOST.next to append"
    )
    options = parser.parse_args()
    if not options.samples.is_dir():
        parser.error(f"the samples are not in {options.samples}. --samples names their folder.")
    if options.home.exists():
        parser.error(f"{options.home} exists already.")
    corpus, size = Corpus(options.samples, options.seed), options.megabytes * 1e6
    if options.long:
        for host in FOLDERS:
            file, (turn,) = corpus.write_long_session(options.home, host, size)
            (options.home / f"{host}.next").write_bytes(turn)
            print(file)
    else:
        print(f'{len(corpus.write_home(options.home, size))} sessions. One says "{RARE_PHRASE}".')


if __name__ == "__main__":
    main()
