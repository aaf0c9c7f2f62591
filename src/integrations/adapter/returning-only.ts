type KeysOf<Union> = Union extends unknown ? keyof Union : never

/** An agent is a class's instance, and a subclass may have keys of its own. */
type UnknownKeys<Result, Options> = Result extends { generate: unknown } | { handoffs: unknown }
  ? never
  : Exclude<keyof Result, KeysOf<Options>>

type Complaint<Keys> = [Keys] extends [never] ? unknown : { readonly unknownOption: Keys }

/**
 * The compiler does not look for unknown keys in what a function returns. Intersect this with the function's type to make
 * a misspelt option an error. `Given` is inferred as the function that was passed.
 */
export type ReturningOnly<Options, Given> = Given &
  (Given extends (...args: never[]) => infer Result ? Complaint<UnknownKeys<Awaited<Result>, Options>> : unknown)
