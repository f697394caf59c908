/** Items that wait in groups. Each group keeps its order, and the groups take turns. */
export class RoundRobin<T> {
  /** The group whose turn is next comes first. */
  readonly #groups = new Map<string, Set<T>>();

  add(group: string, item: T): void {
    this.#groups.set(group, (this.#groups.get(group) ?? new Set<T>()).add(item));
  }

  delete(group: string, item: T): void {
    const items = this.#groups.get(group);
    items?.delete(item);
    if (items?.size === 0) this.#groups.delete(group);
  }

  /** Removes the first item that `fits`, among the groups that `mayStart`, and ends that turn. */
  take(
    mayStart: (group: string) => boolean,
    fits: (item: T) => boolean,
  ): { group: string; item: T } | undefined {
    for (const [group, items] of this.#groups) {
      if (!mayStart(group)) continue;
      for (const item of items) {
        if (!fits(item)) continue;
        this.delete(group, item);
        this.endTurn(group);
        return { group, item };
      }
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

/** A group may take all but the last of several slots. `users` has the group in each used slot. */
export function mayTakeSlot(group: string, users: (string | undefined)[], slots: number): boolean {
  return slots === 1 || users.filter((user) => user === group).length < slots - 1;
}
