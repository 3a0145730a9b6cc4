import { createHash } from 'node:crypto';

/** Numbers that depend on the seed alone. */
export class Random {
  private drawn = 0;

  constructor(private readonly seed: string) {}

  /** From 0 up to, but not including, 1. */
  next(): number {
    return createHash('sha256').update(`${this.seed}/${this.drawn++}`).digest().readUInt32BE() / 2 ** 32;
  }

  between(least: number, most: number): number {
    return least + Math.floor(this.next() * (most - least + 1));
  }

  chance(probability: number): boolean {
    return this.next() < probability;
  }

  pick<T>(choices: readonly T[]): T {
    return choices[this.between(0, choices.length - 1)]!;
  }

  shuffle<T>(values: readonly T[]): T[] {
    const ranked = values.map((value) => ({ value, rank: this.next() }));
    return ranked.sort((a, b) => a.rank - b.rank).map(({ value }) => value);
  }
}
