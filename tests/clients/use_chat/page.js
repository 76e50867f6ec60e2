// A page with the stock `useChat`, which tests reach as `window.chat`.
import { useChat } from "@ai-sdk/react";
import { DefaultChatTransport, lastAssistantMessageIsCompleteWithApprovalResponses } from "ai";
import { createElement } from "react";
import { createRoot } from "react-dom/client";

window.mount = ({ id, token, messages, resume }) => {
  const transport = new DefaultChatTransport({ api: "/api/ai-sdk/chat", headers: { Authorization: `Bearer ${token}` } });
  function Chat() {
    const sendAutomaticallyWhen = lastAssistantMessageIsCompleteWithApprovalResponses;
    window.chat = useChat({ id, messages, resume, transport, sendAutomaticallyWhen });
    return null;
  }
  createRoot(document.body.appendChild(document.createElement("div"))).render(createElement(Chat));
};
