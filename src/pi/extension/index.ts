/** The file that Pi loads. Not built yet. */
export default function cursorx(): void {}
