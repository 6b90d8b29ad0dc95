/* Lanes that part at a branch meet again at its immediate post-dominator: the first instruction that
 * every path from it to the end passes through. This is the usual iterative search for dominators, on
 * the reversed graph. */
#include <stdlib.h>

#include "ptx.h"

/* One or two; the end is number `length`. */
static int successors(const struct kernel *kernel, int at, int next[2])
{
    const struct instruction *instruction = &kernel->code[at];
    bool jumps = instruction->form.op == BRA || instruction->form.op == RET;
    next[0] = jumps ? instruction->target : at + 1;
    next[1] = at + 1;
    return jumps && instruction->guard.width ? 2 : 1;
}

/* Gives each instruction a rank above that of one of its successors, and so above those of all its
 * post-dominators. One that never reaches the end keeps 0. */
static void rank_from_end(const struct kernel *kernel, int *rank)
{
    int count = rank[kernel->length] = 1;
    for (int before = 0; before != count;) {
        before = count;
        for (int at = kernel->length - 1; at >= 0; at--) {
            int next[2];
            for (int k = successors(kernel, at, next); k-- && !rank[at];)
                if (rank[next[k]])
                    rank[at] = ++count;
        }
    }
}

static int meeting_point(const int *rank, const int *parent, int a, int b)
{
    while (a != b) {
        if (rank[a] > rank[b])
            a = parent[a];
        else
            b = parent[b];
    }
    return a;
}

void find_rejoins(struct kernel *kernel)
{
    int end = kernel->length;
    int *rank = calloc((size_t)end + 1, sizeof *rank);
    int *parent = calloc((size_t)end + 1, sizeof *parent);
    rank_from_end(kernel, rank);

    /* Start from the tree of the paths that gave the ranks, and only ever move a parent towards the end. */
    for (int at = 0; at < end; at++) {
        int next[2];
        parent[at] = end;
        for (int k = successors(kernel, at, next); k--;)
            if (rank[next[k]] && rank[next[k]] < rank[at])
                parent[at] = next[k];
    }
    for (bool changed = true; changed;) {
        changed = false;
        for (int at = end - 1; at >= 0; at--) {
            int next[2];
            for (int k = successors(kernel, at, next); k--;) {
                int met = rank[next[k]] ? meeting_point(rank, parent, parent[at], next[k]) : parent[at];
                changed = changed || met != parent[at];
                parent[at] = met;
            }
        }
    }
    for (int at = 0; at < end; at++)
        kernel->code[at].rejoin = parent[at];
    free(rank);
    free(parent);
}
