// The package's data. JSDoc cannot declare types that hold themselves.

/** An array of numbers. A Discrete has the shape `[]`, and choices from `low[0]` to `high[0]`. */
export interface ArraySpace {
  readonly type: "Box" | "Discrete" | "MultiDiscrete" | "MultiBinary";
  /** What each element must fit. */
  readonly dtype: "float32" | "uint8" | "int64";
  /** The length of each axis. */
  readonly shape: readonly number[];
  /** Each element's least value, in row-major order. */
  readonly low: readonly number[];
  /** Each element's greatest value. */
  readonly high: readonly number[];
}

/** A set of observations or actions, named as in Gymnasium. A Dict's entries are sorted by key. */
export type Space =
  | ArraySpace
  | { readonly type: "Dict"; readonly entries: readonly (readonly [string, Space])[] }
  | { readonly type: "Tuple"; readonly items: readonly Space[] };

/** Where a policy came from. */
export interface Origin {
  /** The algorithm that trained it. */
  readonly algo: string;
  /** The environment steps that it was trained for. */
  readonly steps: number;
  /** Any other notes, by name. */
  readonly labels: Readonly<Record<string, string>>;
}

/** An object that is no array. An index signature would refuse any that an interface describes. */
export type Fields = object & { readonly [Symbol.iterator]?: never };

/**
 * An object for a Dict, an array for a Tuple, and a number for a Discrete. Any other space takes a
 * typed array, a plain one or the like, flat in row-major order or nested in its shape. Booleans count
 * as 0 and 1.
 */
export type Observation =
  | number
  | bigint
  | boolean
  | ArrayLike<number>
  | ArrayLike<bigint>
  | readonly Observation[]
  | Fields;

/**
 * An object for a Dict, an array for a Tuple, and a number for a Discrete. Any other space gives a
 * flat array of numbers.
 */
export type Action = number | Action[] | { [key: string]: Action };

/** A file's bytes, or its URL. In Node, a string that is no URL is a path. */
export type Source = string | URL | ArrayBuffer | ArrayBufferView;
