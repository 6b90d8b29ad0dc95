/* Iterations that work along a row, which a team of threads shares, and near twins that it must not. */
#include "check.h"

APART void row_sums(int *out, const int *in, int rows, int width)
{
    for (int i = 0; i < rows; i++) { /* expect: device */ /* expect: barriers */
        out[i] = i;
        for (int j = 0; j < width; j++)
            out[i] += in[i * width + j];
    }
}

/* Sums of several widths and kinds, some under a test, and a fold over the rows. */
APART long statistics(int *out, const int *in, int rows, int width)
{
    long total = 0;
    for (int i = 0; i < rows; i++) { /* expect: device */ /* expect: barriers */
        long sum = 7;
        int least = 900, count = 0;
        unsigned most = 3;
        unsigned char bits = 1;
        for (int j = 0; j < width; j++) {
            int value = in[i * width + j];
            sum -= (long)value << 24;
            bits ^= value;
            most = most > (unsigned)value ? most : (unsigned)value;
            if (value < least)
                least = value;
            if (value & 1)
                count++;
        }
        out[i] = least + count * 1000 + bits * most;
        total += sum;
    }
    return total;
}

/* Each loop needs the sum of the one before, and the last reads what the second wrote. */
APART void shares(int *out, const int *in, int rows, int width)
{
    for (int i = 0; i < rows; i++) { /* expect: device */ /* expect: barriers */
        int most = 0, sum = 1;
        for (int j = 0; j < width; j++)
            most = in[i * width + j] > most ? in[i * width + j] : most;
        for (int j = 0; j < width; j++) {
            out[i * width + j] = most - in[i * width + j];
            sum += out[i * width + j];
        }
        for (int j = 0; j < width; j++)
            out[i * width + j] = out[i * width + j] * 9999 / sum;
    }
}

/* The float sum keeps its order, so every member repeats it. */
APART void normalise(float *out, const float *in, int rows, int width)
{
    for (int i = 0; i < rows; i++) { /* expect: device */
        float squares = 0;
        for (int j = 0; j < width; j++)
            squares += in[i * width + j] * in[i * width + j];
        for (int j = 0; j < width; j++)
            out[i * width + j] = in[i * width + j] / squares;
    }
}

/* One member gives up, and a sum without its part would be a wild subscript. */
APART void subscripts(int *out, const int *in, const int *table, int rows, int width)
{
    for (int i = 0; i < rows; i++) { /* expect: redone */ /* expect: barriers */
        int sum = 0;
        for (int j = 0; j < width; j++)
            sum += (int)(float)in[i * width + j];
        out[i] = table[sum];
    }
}

/* The last loop reads what other members would write. */
APART void mirrored(int *out, int *work, const int *in, int rows, int width)
{
    for (int i = 0; i < rows; i++) { /* expect: device */
        int sum = 0;
        for (int j = 0; j < width; j++)
            work[i * width + j] = in[i * width + j] + 1;
        for (int j = 0; j < width; j++)
            sum += work[i * width + width - 1 - j] * j;
        out[i] = sum;
    }
}

/* None of these is a sum. */
APART void in_order(int *out, const int *in, int rows, int width)
{
    for (int i = 0; i < rows; i++) { /* expect: device */
        const int *row = in + i * width;
        unsigned mixed = 0, flipped = 0, reset = 0, running = 0, seen = 0, last = 0, capped = 0;
        for (int j = 0; j < width; j++)
            mixed = mixed * 3 + row[j];
        for (int j = 0; j < width; j++)
            flipped = row[j] - flipped;
        for (int j = 0; j < width; j++)
            reset = row[j] & 7 ? reset + row[j] : 0;
        for (int j = 0; j < width; j++)
            running += row[j], seen ^= running;
        for (int j = 0; j < width; j++)
            if (row[j] & 1)
                last = row[j];
        for (int j = 0; j < width; j++)
            if (capped < 5000)
                capped += row[j];
        out[i] = mixed ^ flipped * 3 ^ reset * 5 ^ seen * 7 ^ last * 11 ^ capped * 13;
    }
}

int main(void)
{
    static const int shapes[][2] = {{300, 3}, {70, 16}, {37, 100}, {11, 257}, {6, 2500}, {9, 0}};
    for (int k = 0; k < 6; k++) {
        int rows = shapes[k][0], width = shapes[k][1], cells = rows * width + !width;
        int *in = random_ints(cells, 1000), *out = fenced(sizeof(int) * cells), *each = fenced(sizeof(int) * rows);
        row_sums(each, in, rows, width);
        show("row_sums", each, sizeof(int) * rows);
        printf("%ld\n", statistics(each, in, rows, width));
        show("statistics", each, sizeof(int) * rows);
        shares(out, in, rows, width);
        show("shares", out, sizeof(int) * cells);
        normalise((float *)out, random_floats(cells), rows, width);
        show("normalise", out, sizeof(int) * cells);
        mirrored(each, out, in, rows, width);
        show("mirrored", each, sizeof(int) * rows);
        in_order(each, in, rows, width);
        show("in_order", each, sizeof(int) * rows);
    }
    int *in = random_ints(20 * 100, 2), *each = fenced(sizeof(int) * 20);
    in[705] = -2147483647 - 1, in[706] = 1 << 30, in[707] = 1 << 30;
    subscripts(each, in, random_ints(101, 999), 20, 100);
    show("subscripts", each, sizeof(int) * 20);
}
