import { addToGroup } from '../base/group.ts';

/** Items that wait in groups. Each group keeps its order, and the groups take turns. */
export class Turns<T> {
  /** The group whose turn is next comes first. */
  readonly #groups = new Map<string, T[]>();

  add(group: string, item: T): void {
    addToGroup(this.#groups, group, item);
  }

  /** Removes and returns the first item that `fits`, among the groups that `mayStart`. */
  take(mayStart: (group: string) => boolean, fits: (item: T) => boolean): T | undefined {
    for (const [group, items] of this.#groups) {
      const index = mayStart(group) ? items.findIndex(fits) : -1;
      if (index < 0) continue;
      if (items.length === 1) this.#groups.delete(group);
      return items.splice(index, 1)[0];
    }
    return undefined;
  }

  /** Puts the group behind all that wait now. */
  endTurn(group: string): void {
    const items = this.#groups.get(group);
    if (!items) return;
    this.#groups.delete(group);
    this.#groups.set(group, items);
  }
}
