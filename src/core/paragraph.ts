/**
 * For the text of a further prompt or leg of one answer, whose pieces go through the result. It then begins with
 * one blank line if it follows other text, and else with none.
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
