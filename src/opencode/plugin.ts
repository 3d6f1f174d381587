/** The file that OpenCode loads. Not built yet. */
export default { id: "cursorx" };
