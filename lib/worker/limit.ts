/** A number of like things, such as connections, of which some are taken. */
export class Limit {
  taken = 0;

  constructor(public size: number) {}

  get free(): number {
    return this.size - this.taken;
  }
}
