"""OpenAI's Chat Completions messages."""

from foldbook.formats.dialects.base import (
    Dialect,
    Json,
    Part,
    Treatment,
    call_part,
    has_block,
    object_at,
    objects_in,
    text_of,
)

TREATMENTS: dict[str, Treatment] = {
    **dict.fromkeys(("text", "refusal"), "talk"),
    **dict.fromkeys(("function", "custom"), "call"),
    **dict.fromkeys(("image_url", "input_audio", "file"), "media"),
}


class OpenAIChat(Dialect):
    name = "openai-chat"
    treatments = TREATMENTS

    def claims(self, message: Json) -> bool:
        return (
            message.get("role") in ("tool", "function")
            or bool(message.get("tool_calls") or message.get("function_call"))
            or has_block(message, ("image_url", "file"))
        )

    def parts(self, message: Json) -> list[Part]:
        role, content = message.get("role"), message.get("content")
        if role == "tool":
            return self.result_parts(message.get("tool_call_id"), content)
        if role == "function":  # the older form of a result, paired by name
            return self.result_parts(message.get("name"), content)
        parts = self.content_parts(content)
        if reasoning := message.get("reasoning_content") or message.get("reasoning"):
            parts.insert(0, Part("thinking", text_of(reasoning)))
        if refusal := message.get("refusal"):
            parts.append(Part("text", text_of(refusal)))
        for call in objects_in(message.get("tool_calls")):
            tool = object_at(call, "function") or object_at(call, "custom")
            arguments = tool.get("arguments", tool.get("input"))
            is_plain = "function" in call
            parts.append(call_part(call.get("id"), tool.get("name"), arguments, is_plain=is_plain))
        if tool := object_at(message, "function_call"):
            parts.append(call_part(tool.get("name"), tool.get("name"), tool.get("arguments")))
        return parts

    def tool_definition(self, name: str, description: str, schema: Json) -> Json:
        function = {"name": name, "description": description, "parameters": schema}
        return {"type": "function", "function": function}

    def tool_results(self, results: list[Part]) -> list[Json]:
        return [{"role": "tool", "tool_call_id": r.call_id, "content": r.text} for r in results]
