/** Aligned columns that fit the terminal. */
import { oneLine } from "../core/printable.ts";
import { clipped, padded, type Style, type Tone, widest } from "./style.ts";

export interface Column<Row> {
  heading: string;
  text(row: Row): string | undefined;
  /** Aligned to the right. */
  numeric?: true;
  tone?(row: Row): Tone | undefined;
  /** It may be cut, down to this width. */
  minWidth?: number;
  /** It then loses its end, and not its middle. */
  keepsStart?: true;
  /** Where cutting is not enough, it moves to a second line. */
  folds?: true;
}

/** One line of each row: its columns, and their widths. */
type Tier<Row> = { column: Column<Row>; width: number }[];

/** How far the listings may cut an id, which `logs --conversation` and `stop` take by its start, and a model. */
export const ID_CUT = { minWidth: 12, keepsStart: true } as const;
export const MODEL_CUT = { minWidth: 20 };

const GAP = "  ";
const FOLD_INDENT = "    ";

/** Its columns keep their widths from one call of `lines` to the next, and only grow. */
export class Table<Row> {
  readonly #natural: Tier<Row>;
  #headings = "";

  constructor(
    columns: Column<Row>[],
    private readonly style: Style,
  ) {
    this.#natural = columns.map((column) => ({ column, width: column.heading.length }));
  }

  /** The headings come first, and again whenever the columns have moved. */
  lines(rows: Row[]): string[] {
    if (rows.length === 0) return [];
    for (const place of this.#natural)
      for (const row of rows) place.width = Math.max(place.width, Bun.stringWidth(cellText(place.column, row)));

    const tiers = this.#tiers();
    const headings = this.#draw(tiers, ({ heading }) => [heading, "dim"]);
    const body = rows.flatMap((row) =>
      this.#draw(tiers, (column, folded) => [
        cellText(column, row),
        column.tone?.(row) ?? (folded ? "dim" : undefined),
      ]),
    );
    const moved = headings.join() !== this.#headings;
    this.#headings = headings.join();
    return moved ? [...headings, ...body] : body;
  }

  #tiers(): Tier<Row>[] {
    const room = this.style.columns;
    const whole = narrowed(this.#natural, room);
    const { first = [], second } = Object.groupBy(this.#natural, ({ column }) => (column.folds ? "second" : "first"));
    if (measureTier(whole) <= room || !second) return [whole];
    return [narrowed(first, room), narrowed(second, room - FOLD_INDENT.length)];
  }

  #draw(tiers: Tier<Row>[], readCell: (column: Column<Row>, folded: boolean) => [string, Tone | undefined]): string[] {
    return tiers.map((tier, at) => {
      const cells = tier.map(({ column, width }) => {
        const [whole, tone] = readCell(column, at > 0);
        const text = (column.keepsStart ? clipped : clipMiddle)(whole, width);
        return padded(tone ? this.style.paint(tone, text) : text, width, column.numeric ? "right" : "left");
      });
      return (FOLD_INDENT.repeat(at) + cells.join(GAP)).trimEnd();
    });
  }
}

/** Plain cells in columns that are as wide as they need. */
export function aligned(rows: string[][]): string[] {
  const widths = rows[0]?.map((_, column) => widest(rows.map((row) => row[column]!))) ?? [];
  const joinCells = (row: string[]): string => row.map((cell, column) => padded(cell, widths[column]!)).join(GAP);
  return rows.map((row) => joinCells(row).trimEnd());
}

function cellText<Row>(column: Column<Row>, row: Row): string {
  return oneLine(column.text(row) ?? "-");
}

function measureTier<Row>(tier: Tier<Row>): number {
  return tier.reduce((sum, { width }) => sum + GAP.length + width, -GAP.length);
}

/** Takes from the widest column that can give, until the line fits or none can. */
function narrowed<Row>(natural: Tier<Row>, room: number): Tier<Row> {
  const tier = natural.map((place) => ({ ...place }));
  while (measureTier(tier) > room) {
    const [giver] = tier
      .filter(({ column, width }) => width > (column.minWidth ?? Infinity))
      .sort((one, other) => other.width - one.width);
    if (!giver) break;
    giver.width--;
  }
  return tier;
}

/** The end of a path names the project, and the end of a model its tier. */
function clipMiddle(text: string, width: number): string {
  const full = Bun.stringWidth(text);
  if (full <= width) return text;
  const start = Bun.sliceAnsi(text, 0, Math.floor(width / 3));
  return `${start}…${Bun.sliceAnsi(text, full - (width - 1 - Bun.stringWidth(start)))}`;
}
