/* How close `auto` comes to the best fixed arrangement, over random pairs of modelled machine and loop.
 *
 *     simulate [PAIRS [FIRST]]
 *
 * With FIRST, each pair gets a line, and a single pair shows its runs and the store. The scheduler's constants were
 * chosen on the pairs under 3000, so the default is to start there. */
#include "pairs.h"

int main(int argc, char **argv)
{
    int pairs = argc > 1 ? atoi(argv[1]) : 320;
    int first = argc > 2 ? atoi(argv[2]) : 3000;
    verbose = pairs == 1;
    struct {
        int pairs, close, on_cards;
        double worst_first, worst_learned;
    } rows[MACHINES + 1] = {0};
    for (int pair = first; pair < first + pairs; pair++) {
        draw_pair(pair);
        struct verdict verdict = judge_pair();
        if (argc > 2)
            printf("%d: machine %d, %ld x %ld items of %.0f, density %d, %ld launches, %ld steps, %.3g ms: best %s, "
                   "first %.3f, learned %.3f\n",
                   pair, pair % MACHINES, (long)workload.count, (long)workload.items, workload.operations,
                   workload.density, (long)launches, (long)steps, cpu_estimate() / 1e6, verdict.best, verdict.first,
                   verdict.learned);
        for (int row = pair % MACHINES, k = 0; k < 2; k++, row = MACHINES) {
            rows[row].pairs++;
            rows[row].close += verdict.learned <= 1.05;
            rows[row].on_cards += strcmp(verdict.best, "cpu") != 0;
            rows[row].worst_first = fmax(rows[row].worst_first, verdict.first);
            rows[row].worst_learned = fmax(rows[row].worst_learned, verdict.learned);
        }
    }
    printf("%-32s%7s%11s%11s%15s%17s\n", "simulated machine", "pairs", "cards win", "within 5%", "worst, learned",
           "worst first run");
    for (int row = 0; row <= MACHINES; row++)
        printf("%-32s%7d%11d%11d%15.3f%17.3f\n", row < MACHINES ? machines[row].name : "all", rows[row].pairs,
               rows[row].on_cards, rows[row].close, rows[row].worst_learned, rows[row].worst_first);
    return 0;
}
