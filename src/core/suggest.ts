/** The candidates that `typed` could be a slip for, closest first. */
export function suggest(typed: string, candidates: readonly string[], limit = 3): string[] {
  const wanted = typed.toLowerCase();
  const tolerance = Math.max(2, Math.floor(wanted.length / 3));
  const lengthGap = (candidate: string): number => Math.abs(candidate.length - wanted.length);
  return candidates
    .filter((candidate) => wanted.length - candidate.length <= tolerance)
    .map((candidate) => ({ candidate, cost: editDistance(wanted, candidate.toLowerCase()) }))
    .filter(({ candidate, cost }) => cost <= tolerance || resemblesPart(candidate.toLowerCase(), wanted))
    .sort((a, b) => a.cost - b.cost || lengthGap(a.candidate) - lengthGap(b.candidate))
    .slice(0, limit)
    .map(({ candidate }) => candidate);
}

/** A hint that names the closest candidate, or failing that all of them. */
export function didYouMean(typed: string, candidates: readonly string[]): string {
  const [closest] = suggest(typed, candidates);
  return closest ? `Did you mean ${closest}?` : `Choose from ${candidates.join(", ")}.`;
}

/** As `sonnet` and `sonet` do in `claude-sonnet-4-6`. */
function resemblesPart(candidate: string, wanted: string): boolean {
  if (candidate.includes(wanted)) return true;
  return wanted.length > 3 && candidate.split("-").some((word) => editDistance(wanted, word) <= 1);
}

/** Two swapped letters count as one slip. */
function editDistance(from: string, to: string): number {
  const rows = [Array.from({ length: to.length + 1 }, (_, column) => column)];
  for (let row = 0; row < from.length; row++) {
    const above = rows[row]!;
    const current = [row + 1];
    for (let column = 0; column < to.length; column++) {
      const swapped = row > 0 && column > 0 && from[row] === to[column - 1] && from[row - 1] === to[column];
      const replace = swapped ? rows[row - 1]![column - 1]! + 1 : above[column]! + (from[row] === to[column] ? 0 : 1);
      current.push(Math.min(replace, above[column + 1]! + 1, current[column]! + 1));
    }
    rows.push(current);
  }
  return rows[from.length]![to.length]!;
}
