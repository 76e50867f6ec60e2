// Groups a turn's frames into the things that the page draws.

/** Each part has the `key` of its first frame. Sources are numbered from 1, in order of first citation. */
export function partsOf(frames) {
  const parts = [];
  const calls = new Map();
  const sources = new Map();
  let open = null;
  let lastText = null;
  let answerLength = 0;
  const add = (kind, { id }, fields) => {
    open = { key: id, kind, ...fields };
    parts.push(open);
    return open;
  };

  for (const frame of frames) {
    const { event, data } = frame;
    switch (event) {
      case "step":
        open = null;
        break;
      case "thinking":
        if (open?.kind !== "thinking") add("thinking", frame, { text: "" });
        open.text += data.delta;
        break;
      case "text":
        if (open?.kind !== "text") lastText = add("text", frame, { text: "", start: answerLength, marks: [] });
        open.text += data.delta;
        answerLength += data.delta.length;
        break;
      case "citation": {
        const source = describeSource(data.source);
        const name = source.url ?? source.title;
        if (!sources.has(name)) sources.set(name, { ...source, number: sources.size + 1 });
        lastText?.marks.push({ at: data.end - lastText.start, number: sources.get(name).number });
        break;
      }
      case "tool_call":
        calls.set(data.id, add("tool", frame, { id: data.id, name: data.name, input: data.input, state: "running" }));
        break;
      case "approval":
        Object.assign(calls.get(data.id) ?? {}, { input: data.input, state: "asking", asked: true });
        break;
      case "tool_result":
        Object.assign(calls.get(data.id) ?? {}, { output: data.output, state: data.is_error ? "failed" : "done" });
        break;
      case "ui":
        add("component", frame, data);
        break;
      case "data":
        add("notice", frame, { text: `${data.name}: ${JSON.stringify(data.value)}` });
        break;
      case "model_change":
        add("notice", frame, { text: `Moved to ${data.model} (${data.reason.replaceAll("_", " ")})` });
        break;
      case "compaction":
        add("notice", frame, { text: data.notice });
        break;
    }
  }
  if (sources.size) parts.push({ key: "sources", kind: "sources", sources: [...sources.values()] });
  return parts.filter((part) => part.kind !== "text" || part.text.trim());
}

function describeSource(source) {
  const url = source.url ?? (typeof source.source === "string" ? source.source : undefined);
  const title = source.title ?? source.document_title ?? url ?? `Document ${(source.document_index ?? 0) + 1}`;
  return { url, title, quote: source.cited_text };
}
