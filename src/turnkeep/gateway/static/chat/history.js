// Frames expire and conversations do not, so a past turn is drawn from its messages, recast as frames.

const UI_BLOCK = /^[ \t]*(`{3,}) ?ui-([\w-]+)[ \t\r]*\n([^]*?)\n[ \t]*\1[ \t\r]*$/gm;

const blocksOf = ({ content }) => (typeof content === "string" ? [{ type: "text", text: content }] : content);

/** Each exchange has the user's `question`, the `message` that it came in, and the answer's `frames`. */
export function exchangesOf(messages) {
  const exchanges = [];
  for (const message of messages) {
    const blocks = blocksOf(message);
    if (message.role === "user" && !blocks.some((block) => block.type === "tool_result")) {
      const question = blocks.map((block) => block.text ?? `[${block.title ?? block.type}]`).join("\n");
      exchanges.push({ question, message, runId: message.run_id, frames: [], answerLength: 0 });
    } else if (exchanges.length) {
      addAnswer(Object.assign(exchanges.at(-1), { runId: message.run_id }), blocks);
    }
  }
  return exchanges;
}

function addAnswer(exchange, blocks) {
  const add = (event, data) => exchange.frames.push({ id: exchange.frames.length, event, data });
  const addText = (delta) => {
    exchange.answerLength += delta.length;
    add("text", { delta });
  };
  add("step", {});
  for (const block of blocks) {
    if (block.type === "text") {
      const start = exchange.answerLength;
      for (const piece of splitComponents(block.text)) {
        if (typeof piece === "string") addText(piece);
        else add("ui", piece);
      }
      for (const source of block.citations ?? []) add("citation", { source, start, end: exchange.answerLength });
    } else if (block.type === "thinking" && block.thinking) {
      add("thinking", { delta: block.thinking });
    } else if (block.type.endsWith("tool_use")) {
      add("tool_call", block);
    } else if (block.type.endsWith("tool_result")) {
      const output = typeof block.content === "string" ? (parse(block.content) ?? block.content) : block.content;
      add("tool_result", { id: block.tool_use_id, is_error: block.is_error, output });
    }
  }
}

function* splitComponents(text) {
  let from = 0;
  for (const found of text.matchAll(UI_BLOCK)) {
    const props = parse(found[3]);
    if (!props || typeof props !== "object") continue;
    yield text.slice(from, found.index);
    yield { component: found[2], props };
    from = found.index + found[0].length;
  }
  yield text.slice(from);
}

function parse(text) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
