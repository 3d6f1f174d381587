export { type ConversationSpec, openConversation } from "../agent/open-conversation.ts";
