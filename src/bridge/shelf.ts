export type Shelved = { ref: { profile: string } };
