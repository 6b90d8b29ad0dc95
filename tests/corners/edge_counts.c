/* Many small loops at the edges of their types and counts. */
#include "common.h"

int G;

KERNEL long f0(int *o, const int *a, int *c, int n, int m, int z)
{
    long s = 0;
    int i = 0;
    do {
        s += a[i];
        if (a[i] & 1)
            continue;
        o[i] = 1;
    } while (++i < n);
    return s + i;
}

KERNEL long f1(int *o, const int *a, int *c, int n, int m, int z)
{
    int i, k = 5;
    for (i = 0; i < n; i++) {
        o[i] = k;
        k = m;
    }
    return k;
}

KERNEL long f2(int *o, const int *a, int *c, int n, int m, int z)
{
    int i = 0, k = 5;
    while (i < n) {
        o[i] = k;
        i++;
        k = m * 3;
    }
    return k;
}

KERNEL long f3(int *o, const int *a, int *c, int n, int m, int z)
{
    int i = 0;
    double k = 5;
    do {
        o[i] = k;
        i++;
        k = m;
    } while (i < n);
    return k;
}

KERNEL long f4(int *o, const int *a, int *c, int n, int m, int z)
{
    _Bool t = 0;
    for (int i = 0; i < n; i++) {
        o[i] = t;
        t = !t;
    }
    return t;
}

KERNEL long f5(int *o, const int *a, int *c, int n, int m, int z)
{
    int x = 1, y = 2;
    for (int i = 0; i < n; i++) {
        o[i] = x;
        int t = x;
        x = y;
        y = t;
    }
    return x;
}

KERNEL long f6(int *o, const int *a, int *c, int n, int m, int z)
{
    int i;
    for (i = 0; i < n; i++) {
        *c = i;
        o[i] = a[i];
    }
    return i;
}

KERNEL long f7(int *o, const int *a, int *c, int n, int m, int z)
{
    int i = 0;
    while (i < n) {
        o[i] = a[i];
        i++;
        *c = 7;
    }
    return i;
}

KERNEL long f8(int *o, const int *a, int *c, int n, int m, int z)
{
    int i = 0;
    while (i < n) {
        o[i] = a[i];
        i++;
        G = m;
    }
    return G;
}

KERNEL long f9(int *o, const int *a, int *c, int n, int m, int z)
{
    for (G = 0; G < n; G++) {
        o[G] = a[G];
    }
    return G;
}

KERNEL long f10(int *o, const int *a, int *c, int n, int m, int z)
{
    for (*c = 3; *c < n; ++*c) {
        o[*c] = a[*c];
    }
    return *c;
}

KERNEL long f11(int *o, const int *a, int *c, int n, int m, int z)
{
    int j = -7;
    for (int i = 0; i < n; i++) {
        for (j = 0; j < a[i] % 5 - 2; j++)
            o[i] += j;
    }
    return j;
}

KERNEL long f12(int *o, const int *a, int *c, int n, int m, int z)
{
    int j = -7;
    for (int i = 0; i < n; i++) {
        j = 0;
        do {
            o[i] += j;
        } while (++j < a[i] % 5 - 2);
    }
    return j;
}

KERNEL long f13(int *o, const int *a, int *c, int n, int m, int z)
{
    int j = 0, k = 0;
    for (int i = 0; i < n; i++) {
        for (j = 0; j < m && j < z; j++)
            k += j;
        o[i] = k;
    }
    return j + k;
}

KERNEL long f14(int *o, const int *a, int *c, int n, int m, int z)
{
    int k = 0;
    for (int i = 0; i < n; i++) {
        k += i;
        o[i] = k;
    }
    return k;
}

KERNEL long f15(int *o, const int *a, int *c, int n, int m, int z)
{
    unsigned char k = 250;
    for (int i = 0; i < n; i++) {
        o[i] = a[k++];
    }
    return k;
}

KERNEL long f16(int *o, const int *a, int *c, int n, int m, int z)
{
    unsigned short k = 65000;
    for (int i = 0; i < n; i++) {
        o[i] = k;
        k += i;
    }
    return k;
}

KERNEL long f17(int *o, const int *a, int *c, int n, int m, int z)
{
    int b = -1, w = -1, i = 0;
    do {
        if (a[i] > b) {
            b = a[i];
            w = i;
        }
    } while (++i < n);
    return b * 100000L + w;
}

KERNEL long f18(int *o, const int *a, int *c, int n, int m, int z)
{
    int b = -1, w = -1;
    for (int i = 0; i < n; i++) {
        int j = 0;
        do {
            if (a[i + j] >= b) {
                b = a[i + j];
                w = i + j;
            }
        } while (++j < m);
    }
    return b * 100000L + w;
}

KERNEL long f19(int *o, const int *a, int *c, int n, int m, int z)
{
    int l = -1;
    for (int i = 0; i < n; i++) {
        int j = 0, p;
        do {
            p = l;
            if (a[i + j] % 97 == 0)
                l = i;
        } while (++j < m);
        if (a[i] % 3 == 0)
            l = p;
    }
    return l;
}

KERNEL long f20(int *o, const int *a, int *c, int n, int m, int z)
{
    long s = 0;
    for (int i = 0; i < n; i++) {
        long p;
        int j = 0;
        do {
            p = s;
            s += a[i + j];
        } while (++j < m);
        s = p;
    }
    return s;
}

KERNEL long f21(int *o, const int *a, int *c, int n, int m, int z)
{
    long s = 0;
    for (int i = 0; i < n; i++) {
        long t = s;
        for (int j = 0; j < m; j++)
            t += 3;
        if (a[i] & 1)
            s = t;
    }
    return s;
}

KERNEL long f22(int *o, const int *a, int *c, int n, int m, int z)
{
    int s = 0;
    for (int i = 0; i < n; i++) {
        int t = s;
        for (int j = 0; j < m; j++)
            s = t + a[i + j];
    }
    return s;
}

KERNEL long f23(int *o, const int *a, int *c, int n, int m, int z)
{
    int b = 0;
    for (int i = 0; i < n; i++) {
        int t = b;
        for (int j = 0; j < m; j++)
            b = a[i + j] > t ? a[i + j] : t;
    }
    return b;
}

KERNEL long f24(int *o, const int *a, int *c, int n, int m, int z)
{
    int b = 0;
    for (int i = 0; i < n; i++) {
        int t = b;
        for (int j = 0; j < m; j++)
            if (a[i + j] > t)
                b = a[i + j];
    }
    return b;
}

KERNEL long f25(int *o, const int *a, int *c, int n, int m, int z)
{
    int b = 0;
    for (int i = 0; i < n; i++) {
        int t = b;
        if (a[i] > b)
            b = a[i];
        if (a[i + 1] % 7 == 0) {
            if (a[i + 2] > t)
                b = a[i + 2];
            else
                b = t;
        }
    }
    return b;
}

KERNEL long f26(int *o, const int *a, int *c, int n, int m, int z)
{
    int b = 0, w = 0;
    for (int i = 0; i < n; i++) {
        int t = a[i] > b;
        if (t)
            b = a[i];
        if (t)
            w = i;
    }
    return b * 100000L + w;
}

KERNEL long f27(int *o, const int *a, int *c, int n, int m, int z)
{
    int b = 0, w = 0;
    for (int i = 0; i < n; i++) {
        if (a[i] >= b)
            w = i;
        if (a[i] > b)
            b = a[i];
    }
    return b * 100000L + w;
}

KERNEL long f28(int *o, const int *a, int *c, int n, int m, int z)
{
    int b = 0, w = 0;
    for (int i = 0; i < n; i++) {
        if (a[i] > b)
            b = a[i];
        else
            w = i;
    }
    return b * 100000L + w;
}

KERNEL long f29(int *o, const int *a, int *c, int n, int m, int z)
{
    int b = 500;
    for (int i = 0; i < n; i++) {
        if (a[i] > b) {
        } else
            b = a[i];
    }
    return b;
}

KERNEL long f30(int *o, const int *a, int *c, int n, int m, int z)
{
    int b = 0;
    for (int i = 0; i < n; i++) {
        if (5 > b)
            b = 5;
        o[i] = i;
    }
    return b;
}

KERNEL long f31(int *o, const int *a, int *c, int n, int m, int z)
{
    int b = 0, w = -1;
    for (int i = 0; i < n; i++) {
        if (m > b) {
            b = m;
            w = i;
        }
        o[i] = i;
    }
    return b * 100000L + w;
}

KERNEL long f32(int *o, const int *a, int *c, int n, int m, int z)
{
    int *p = o;
    for (int i = 0; i < n; i++) {
        *p++ = i;
        if (m > 100)
            p++;
    }
    return p - o;
}

KERNEL long f33(int *o, const int *a, int *c, int n, int m, int z)
{
    int *p = o + n;
    while (p-- != o)
        *p = a[p - o];
    return 0;
}

KERNEL long f34(int *o, const int *a, int *c, int n, int m, int z)
{
    size_t i = n;
    while (i--)
        o[i] = a[i];
    return i;
}

KERNEL long f35(int *o, const int *a, int *c, int n, int m, int z)
{
    int i;
    for (i = n; i > 0 && m; i -= 3)
        o[i] = a[i];
    return i;
}

KERNEL long f36(int *o, const int *a, int *c, int n, int m, int z)
{
    int i, j;
    for (i = 0, j = n; i < j; i++, j--) {
        int t = o[i];
        o[i] = o[j] + i;
        o[j] = t + j;
    }
    return i * 100000L + j;
}

KERNEL long f37(int *o, const int *a, int *c, int n, int m, int z)
{
    for (int i = 0; i < n; i++) {
        int k = i >= 3000 ? (i - 3000) % m + i * 8 : 0;
        o[k] = o[k] * 3 + i;
    }
    return 0;
}

KERNEL long f38(int *o, const int *a, int *c, int n, int m, int z)
{
    for (int i = 0; i < n; i++) {
        int k = 0;
        if (i >= 3000)
            k = (i - 3000) / 2 * 2 + (i & 1);
        o[k] = o[k] * 3 + i;
    }
    return 0;
}

KERNEL long f39(int *o, const int *a, int *c, int n, int m, int z)
{
    for (int i = 0; i < n; i++) {
        for (int j = 0; j < 8; j++) {
            int k = j < 4 ? 0 : (a[j] & 1 ? j : j);
            o[8 * i + k] = o[8 * i + k] * 3 + j;
        }
    }
    return 0;
}

KERNEL long f40(int *o, const int *a, int *c, int n, int m, int z)
{
    for (int i = 0; i < n; i++) {
        if (i >= m) {
            if (z)
                abort();
        }
        o[i] = z ? 1 / z : 2;
    }
    return 0;
}

KERNEL long f41(int *o, const int *a, int *c, int n, int m, int z)
{
    for (int i = 0; i < n; i++) {
        if (i + z < 0)
            abort();
        o[i] = *c;
    }
    return 0;
}

KERNEL long f42(int *o, const int *a, int *c, int n, int m, int z)
{
    int r = 0;
    for (int i = 0; i < n; i++) {
        for (int j = 0; j < m; j++)
            for (int k = 0; k < m; k++)
                if (a[i + j + k] % 11 == 0) {
                    r = j * 9 + k;
                    goto x;
                }
        r = -1;
    x:
        o[i] = r;
    }
    return r;
}

KERNEL long f43(int *o, const int *a, int *c, int n, int m, int z)
{
    int f = 0;
    for (int i = 0; i < n; i++) {
        int j = 0;
        while (j < z) {
            j++;
            f = 1;
        }
        o[i] = j;
    }
    return f;
}

KERNEL long f44(int *o, const int *a, int *c, int n, int m, int z)
{
    int i = 0, f = 0;
    do {
        o[i] = f;
        i++;
        f = 1;
    } while (i < n);
    return f;
}

KERNEL long f45(int *o, const int *a, int *c, int n, int m, int z)
{
    int i = 0, f, g = 0;
    do {
        f = 9;
        g = 9;
        o[i] = i;
    } while (++i < n);
    return f + g;
}

KERNEL long f46(int *o, const int *a, int *c, int n, int m, int z)
{
    int i = 0, s = 0, t;
    do {
        s += a[i];
        t = s;
    } while (++i < n);
    return s + t;
}

KERNEL long f47(int *o, const int *a, int *c, int n, int m, int z)
{
    int i = 0, s = 0, t = 0;
    do {
        t = i;
        s = i + 1;
        o[i] = 1;
    } while (++i < n);
    return s * 100000L + t;
}

KERNEL long f48(int *o, const int *a, int *c, int n, int m, int z)
{
    for (int i = 0; i < n; i++) {
        c[0] += a[i];
        c[1] = i;
        ((char *)c)[9] |= a[i];
    }
    return 0;
}

KERNEL long f49(int *o, const int *a, int *c, int n, int m, int z)
{
    for (int i = 0; i < n; i++) {
        c[a[i] & 3] += 1;
        c[(a[i] >> 2 & 3) + 2] -= 2;
    }
    return 0;
}

KERNEL long f50(int *o, const int *a, int *c, int n, int m, int z)
{
    for (int i = 0; i < n; i++) {
        int h = c[a[i] & 3];
        if (a[i] & 8)
            c[a[i] & 3] = h + 1;
    }
    return 0;
}

KERNEL long f51(int *o, const int *a, int *c, int n, int m, int z)
{
    for (int i = 0; i < n; i++) {
        int h = c[a[i] & 3];
        o[i] = 0;
        c[a[i] & 3] = (short)(h + 100);
    }
    return 0;
}

KERNEL long f52(int *o, const int *a, int *c, int n, int m, int z)
{
    for (int i = 0; i < n; i++) {
        for (int j = m; j > 0; j--)
            c[j] = i + j;
        for (int j = 0; j < z; j++)
            c[j] = 1;
        o[i] = c[1 + (i & 1)];
    }
    return 0;
}

KERNEL long f53(int *o, const int *a, int *c, int n, int m, int z)
{
    unsigned s = 1;
    for (int i = 0; i < n; i++) {
        s = s * 69069 + 1;
        if (s >> 31)
            continue;
        o[i] = sqrt(s) + sin(s) + cos(i);
    }
    return s;
}

int main(int argc, char **argv)
{
    int n = 5000 * argc, *a = malloc(4 * n + 400), *o = malloc(40 * n), c[16];
    unsigned s = 1;
    for (int i = 0; i < n + 100; i++) {
        s = s * 69069 + 1;
        a[i] = s >> 22;
    }
    memset(o, 0, 40 * n);
    memset(c, 0, 64);
    G = 0;
    {
        long r = f0(o, a, c, n, 4 * argc, argc - 1);
        printf("0 %ld %lu %lu\n", r, hash(o, 40 * n), hash(c, 64));
    }
    memset(o, 0, 40 * n);
    memset(c, 0, 64);
    G = 0;
    {
        long r = f1(o, a, c, n, 4 * argc, argc - 1);
        printf("1 %ld %lu %lu\n", r, hash(o, 40 * n), hash(c, 64));
    }
    memset(o, 0, 40 * n);
    memset(c, 0, 64);
    G = 0;
    {
        long r = f2(o, a, c, n, 4 * argc, argc - 1);
        printf("2 %ld %lu %lu\n", r, hash(o, 40 * n), hash(c, 64));
    }
    memset(o, 0, 40 * n);
    memset(c, 0, 64);
    G = 0;
    {
        long r = f3(o, a, c, n, 4 * argc, argc - 1);
        printf("3 %ld %lu %lu\n", r, hash(o, 40 * n), hash(c, 64));
    }
    memset(o, 0, 40 * n);
    memset(c, 0, 64);
    G = 0;
    {
        long r = f4(o, a, c, n, 4 * argc, argc - 1);
        printf("4 %ld %lu %lu\n", r, hash(o, 40 * n), hash(c, 64));
    }
    memset(o, 0, 40 * n);
    memset(c, 0, 64);
    G = 0;
    {
        long r = f5(o, a, c, n, 4 * argc, argc - 1);
        printf("5 %ld %lu %lu\n", r, hash(o, 40 * n), hash(c, 64));
    }
    memset(o, 0, 40 * n);
    memset(c, 0, 64);
    G = 0;
    {
        long r = f6(o, a, c, n, 4 * argc, argc - 1);
        printf("6 %ld %lu %lu\n", r, hash(o, 40 * n), hash(c, 64));
    }
    memset(o, 0, 40 * n);
    memset(c, 0, 64);
    G = 0;
    {
        long r = f7(o, a, c, n, 4 * argc, argc - 1);
        printf("7 %ld %lu %lu\n", r, hash(o, 40 * n), hash(c, 64));
    }
    memset(o, 0, 40 * n);
    memset(c, 0, 64);
    G = 0;
    {
        long r = f8(o, a, c, n, 4 * argc, argc - 1);
        printf("8 %ld %lu %lu\n", r, hash(o, 40 * n), hash(c, 64));
    }
    memset(o, 0, 40 * n);
    memset(c, 0, 64);
    G = 0;
    {
        long r = f9(o, a, c, n, 4 * argc, argc - 1);
        printf("9 %ld %lu %lu\n", r, hash(o, 40 * n), hash(c, 64));
    }
    memset(o, 0, 40 * n);
    memset(c, 0, 64);
    G = 0;
    {
        long r = f10(o, a, c, n, 4 * argc, argc - 1);
        printf("10 %ld %lu %lu\n", r, hash(o, 40 * n), hash(c, 64));
    }
    memset(o, 0, 40 * n);
    memset(c, 0, 64);
    G = 0;
    {
        long r = f11(o, a, c, n, 4 * argc, argc - 1);
        printf("11 %ld %lu %lu\n", r, hash(o, 40 * n), hash(c, 64));
    }
    memset(o, 0, 40 * n);
    memset(c, 0, 64);
    G = 0;
    {
        long r = f12(o, a, c, n, 4 * argc, argc - 1);
        printf("12 %ld %lu %lu\n", r, hash(o, 40 * n), hash(c, 64));
    }
    memset(o, 0, 40 * n);
    memset(c, 0, 64);
    G = 0;
    {
        long r = f13(o, a, c, n, 4 * argc, argc - 1);
        printf("13 %ld %lu %lu\n", r, hash(o, 40 * n), hash(c, 64));
    }
    memset(o, 0, 40 * n);
    memset(c, 0, 64);
    G = 0;
    {
        long r = f14(o, a, c, n, 4 * argc, argc - 1);
        printf("14 %ld %lu %lu\n", r, hash(o, 40 * n), hash(c, 64));
    }
    memset(o, 0, 40 * n);
    memset(c, 0, 64);
    G = 0;
    {
        long r = f15(o, a, c, n, 4 * argc, argc - 1);
        printf("15 %ld %lu %lu\n", r, hash(o, 40 * n), hash(c, 64));
    }
    memset(o, 0, 40 * n);
    memset(c, 0, 64);
    G = 0;
    {
        long r = f16(o, a, c, n, 4 * argc, argc - 1);
        printf("16 %ld %lu %lu\n", r, hash(o, 40 * n), hash(c, 64));
    }
    memset(o, 0, 40 * n);
    memset(c, 0, 64);
    G = 0;
    {
        long r = f17(o, a, c, n, 4 * argc, argc - 1);
        printf("17 %ld %lu %lu\n", r, hash(o, 40 * n), hash(c, 64));
    }
    memset(o, 0, 40 * n);
    memset(c, 0, 64);
    G = 0;
    {
        long r = f18(o, a, c, n, 4 * argc, argc - 1);
        printf("18 %ld %lu %lu\n", r, hash(o, 40 * n), hash(c, 64));
    }
    memset(o, 0, 40 * n);
    memset(c, 0, 64);
    G = 0;
    {
        long r = f19(o, a, c, n, 4 * argc, argc - 1);
        printf("19 %ld %lu %lu\n", r, hash(o, 40 * n), hash(c, 64));
    }
    memset(o, 0, 40 * n);
    memset(c, 0, 64);
    G = 0;
    {
        long r = f20(o, a, c, n, 4 * argc, argc - 1);
        printf("20 %ld %lu %lu\n", r, hash(o, 40 * n), hash(c, 64));
    }
    memset(o, 0, 40 * n);
    memset(c, 0, 64);
    G = 0;
    {
        long r = f21(o, a, c, n, 4 * argc, argc - 1);
        printf("21 %ld %lu %lu\n", r, hash(o, 40 * n), hash(c, 64));
    }
    memset(o, 0, 40 * n);
    memset(c, 0, 64);
    G = 0;
    {
        long r = f22(o, a, c, n, 4 * argc, argc - 1);
        printf("22 %ld %lu %lu\n", r, hash(o, 40 * n), hash(c, 64));
    }
    memset(o, 0, 40 * n);
    memset(c, 0, 64);
    G = 0;
    {
        long r = f23(o, a, c, n, 4 * argc, argc - 1);
        printf("23 %ld %lu %lu\n", r, hash(o, 40 * n), hash(c, 64));
    }
    memset(o, 0, 40 * n);
    memset(c, 0, 64);
    G = 0;
    {
        long r = f24(o, a, c, n, 4 * argc, argc - 1);
        printf("24 %ld %lu %lu\n", r, hash(o, 40 * n), hash(c, 64));
    }
    memset(o, 0, 40 * n);
    memset(c, 0, 64);
    G = 0;
    {
        long r = f25(o, a, c, n, 4 * argc, argc - 1);
        printf("25 %ld %lu %lu\n", r, hash(o, 40 * n), hash(c, 64));
    }
    memset(o, 0, 40 * n);
    memset(c, 0, 64);
    G = 0;
    {
        long r = f26(o, a, c, n, 4 * argc, argc - 1);
        printf("26 %ld %lu %lu\n", r, hash(o, 40 * n), hash(c, 64));
    }
    memset(o, 0, 40 * n);
    memset(c, 0, 64);
    G = 0;
    {
        long r = f27(o, a, c, n, 4 * argc, argc - 1);
        printf("27 %ld %lu %lu\n", r, hash(o, 40 * n), hash(c, 64));
    }
    memset(o, 0, 40 * n);
    memset(c, 0, 64);
    G = 0;
    {
        long r = f28(o, a, c, n, 4 * argc, argc - 1);
        printf("28 %ld %lu %lu\n", r, hash(o, 40 * n), hash(c, 64));
    }
    memset(o, 0, 40 * n);
    memset(c, 0, 64);
    G = 0;
    {
        long r = f29(o, a, c, n, 4 * argc, argc - 1);
        printf("29 %ld %lu %lu\n", r, hash(o, 40 * n), hash(c, 64));
    }
    memset(o, 0, 40 * n);
    memset(c, 0, 64);
    G = 0;
    {
        long r = f30(o, a, c, n, 4 * argc, argc - 1);
        printf("30 %ld %lu %lu\n", r, hash(o, 40 * n), hash(c, 64));
    }
    memset(o, 0, 40 * n);
    memset(c, 0, 64);
    G = 0;
    {
        long r = f31(o, a, c, n, 4 * argc, argc - 1);
        printf("31 %ld %lu %lu\n", r, hash(o, 40 * n), hash(c, 64));
    }
    memset(o, 0, 40 * n);
    memset(c, 0, 64);
    G = 0;
    {
        long r = f32(o, a, c, n, 4 * argc, argc - 1);
        printf("32 %ld %lu %lu\n", r, hash(o, 40 * n), hash(c, 64));
    }
    memset(o, 0, 40 * n);
    memset(c, 0, 64);
    G = 0;
    {
        long r = f33(o, a, c, n, 4 * argc, argc - 1);
        printf("33 %ld %lu %lu\n", r, hash(o, 40 * n), hash(c, 64));
    }
    memset(o, 0, 40 * n);
    memset(c, 0, 64);
    G = 0;
    {
        long r = f34(o, a, c, n, 4 * argc, argc - 1);
        printf("34 %ld %lu %lu\n", r, hash(o, 40 * n), hash(c, 64));
    }
    memset(o, 0, 40 * n);
    memset(c, 0, 64);
    G = 0;
    {
        long r = f35(o, a, c, n, 4 * argc, argc - 1);
        printf("35 %ld %lu %lu\n", r, hash(o, 40 * n), hash(c, 64));
    }
    memset(o, 0, 40 * n);
    memset(c, 0, 64);
    G = 0;
    {
        long r = f36(o, a, c, n, 4 * argc, argc - 1);
        printf("36 %ld %lu %lu\n", r, hash(o, 40 * n), hash(c, 64));
    }
    memset(o, 0, 40 * n);
    memset(c, 0, 64);
    G = 0;
    {
        long r = f37(o, a, c, n, 4 * argc, argc - 1);
        printf("37 %ld %lu %lu\n", r, hash(o, 40 * n), hash(c, 64));
    }
    memset(o, 0, 40 * n);
    memset(c, 0, 64);
    G = 0;
    {
        long r = f38(o, a, c, n, 4 * argc, argc - 1);
        printf("38 %ld %lu %lu\n", r, hash(o, 40 * n), hash(c, 64));
    }
    memset(o, 0, 40 * n);
    memset(c, 0, 64);
    G = 0;
    {
        long r = f39(o, a, c, n, 4 * argc, argc - 1);
        printf("39 %ld %lu %lu\n", r, hash(o, 40 * n), hash(c, 64));
    }
    memset(o, 0, 40 * n);
    memset(c, 0, 64);
    G = 0;
    {
        long r = f40(o, a, c, n, 4 * argc, argc - 1);
        printf("40 %ld %lu %lu\n", r, hash(o, 40 * n), hash(c, 64));
    }
    memset(o, 0, 40 * n);
    memset(c, 0, 64);
    G = 0;
    {
        long r = f41(o, a, c, n, 4 * argc, argc - 1);
        printf("41 %ld %lu %lu\n", r, hash(o, 40 * n), hash(c, 64));
    }
    memset(o, 0, 40 * n);
    memset(c, 0, 64);
    G = 0;
    {
        long r = f42(o, a, c, n, 4 * argc, argc - 1);
        printf("42 %ld %lu %lu\n", r, hash(o, 40 * n), hash(c, 64));
    }
    memset(o, 0, 40 * n);
    memset(c, 0, 64);
    G = 0;
    {
        long r = f43(o, a, c, n, 4 * argc, argc - 1);
        printf("43 %ld %lu %lu\n", r, hash(o, 40 * n), hash(c, 64));
    }
    memset(o, 0, 40 * n);
    memset(c, 0, 64);
    G = 0;
    {
        long r = f44(o, a, c, n, 4 * argc, argc - 1);
        printf("44 %ld %lu %lu\n", r, hash(o, 40 * n), hash(c, 64));
    }
    memset(o, 0, 40 * n);
    memset(c, 0, 64);
    G = 0;
    {
        long r = f45(o, a, c, n, 4 * argc, argc - 1);
        printf("45 %ld %lu %lu\n", r, hash(o, 40 * n), hash(c, 64));
    }
    memset(o, 0, 40 * n);
    memset(c, 0, 64);
    G = 0;
    {
        long r = f46(o, a, c, n, 4 * argc, argc - 1);
        printf("46 %ld %lu %lu\n", r, hash(o, 40 * n), hash(c, 64));
    }
    memset(o, 0, 40 * n);
    memset(c, 0, 64);
    G = 0;
    {
        long r = f47(o, a, c, n, 4 * argc, argc - 1);
        printf("47 %ld %lu %lu\n", r, hash(o, 40 * n), hash(c, 64));
    }
    memset(o, 0, 40 * n);
    memset(c, 0, 64);
    G = 0;
    {
        long r = f48(o, a, c, n, 4 * argc, argc - 1);
        printf("48 %ld %lu %lu\n", r, hash(o, 40 * n), hash(c, 64));
    }
    memset(o, 0, 40 * n);
    memset(c, 0, 64);
    G = 0;
    {
        long r = f49(o, a, c, n, 4 * argc, argc - 1);
        printf("49 %ld %lu %lu\n", r, hash(o, 40 * n), hash(c, 64));
    }
    memset(o, 0, 40 * n);
    memset(c, 0, 64);
    G = 0;
    {
        long r = f50(o, a, c, n, 4 * argc, argc - 1);
        printf("50 %ld %lu %lu\n", r, hash(o, 40 * n), hash(c, 64));
    }
    memset(o, 0, 40 * n);
    memset(c, 0, 64);
    G = 0;
    {
        long r = f51(o, a, c, n, 4 * argc, argc - 1);
        printf("51 %ld %lu %lu\n", r, hash(o, 40 * n), hash(c, 64));
    }
    memset(o, 0, 40 * n);
    memset(c, 0, 64);
    G = 0;
    {
        long r = f52(o, a, c, n, 4 * argc, argc - 1);
        printf("52 %ld %lu %lu\n", r, hash(o, 40 * n), hash(c, 64));
    }
    memset(o, 0, 40 * n);
    memset(c, 0, 64);
    G = 0;
    {
        long r = f53(o, a, c, n, 4 * argc, argc - 1);
        printf("53 %ld %lu %lu\n", r, hash(o, 40 * n), hash(c, 64));
    }
}
