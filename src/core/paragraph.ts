/**
 * Gives a filter for the streamed pieces of a text that continues an answer. The text then begins with one blank line if
 * `followsText`, and else with none.
 */
export function newParagraph(followsText: boolean): (piece: string) => string {
  let begun = false;
  return (piece) => {
    if (begun) return piece;
    const text = piece.replace(/^\n+/, "");
    begun = text !== "";
    return begun && followsText ? `\n\n${text}` : text;
  };
}
