"""The flags of GCC's that `-fxcc-fallback=gcc` drops: those that tune its passes or its reports.

None of them changes what a program means. One that does, such as `-fplan9-extensions` or
`-fsingle-precision-constant`, is not listed: clang rejects it, and GCC then compiles the file.
"""

# Each is the start of a name, after `-f` or `-fno-`.
_TUNING = tuple(
    """aggressive-loop-optimizations align-jumps align-labels align-loops analyzer auto-inc-dec branch-count-reg
    branch-probabilities caller-saves check-data-deps code-hoisting combine-stack-adjustments compare-elim
    conserve-stack cprop-registers crossjumping cse- dce defer-pop delayed-branch devirtualize
    diagnostics-plain-output diagnostics-show-caret diagnostics-urls dse dump- early-inlining
    expensive-optimizations fat-lto-objects forward-propagate gcse graphite guess-branch-probability
    hoist-adjacent-loads if-conversion indirect-inlining inline-functions-called-once inline-limit
    inline-small-functions ipa- ira- isolate-erroneous-paths ivopts live-range-shrinkage loop- lra-remat
    lto-compression-level lto-partition merge-constants modulo-sched move-loop- opt-info optimize-strlen
    partial-inlining peel-loops peephole predictive-commoning prefetch-loop-arrays profile-correction ree
    rename-registers reorder- rerun- sched sel-sched selective-scheduling shrink-wrap simd-cost-model split-ivs
    split-loops split-paths split-wide-types ssa- store-merging strength-reduce thread-jumps tracer
    track-macro-expansion tree- unroll-all-loops unswitch-loops use-linker-plugin var-tracking variable-expansion
    unsafe-loop-optimizations vect-cost-model version-loops-for-strides web""".split()
)
# Each is the start of a name, after `-m` or `-mno-`.
_MACHINE_TUNING = tuple(
    """accumulate-outgoing-args align-stringops avx256-split-unaligned branch-cost inline-all-stringops
    inline-stringops memcpy-strategy memset-strategy push-args stringop-strategy tune-ctrl tune=intel""".split()
)
# clang has the first two itself. A C library passes the last so that its `memset` does not call itself.
_KEPT = ("tree-vectorize", "tree-slp-vectorize", "tree-loop-distribute-patterns")

# clang would warn of GCC's own warning flags, and would ignore a few flags that matter.
FOR_CLANG = ("-Wno-unknown-warning-option", "-Werror=ignored-optimization-argument")


def is_tuning(option: str, value: str) -> bool:
    """`value` is the option's separate value, if it takes one."""
    if option.startswith("--param"):
        return "ssp-buffer-size" not in option + value
    name = option[2:].removeprefix("no-")
    if option.startswith("-f"):
        return name.startswith(_TUNING) and name not in _KEPT
    return option.startswith("-m") and name.startswith(_MACHINE_TUNING)
