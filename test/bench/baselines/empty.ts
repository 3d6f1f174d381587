/** Costs what Bun's own start costs, and no more. */
export {};
