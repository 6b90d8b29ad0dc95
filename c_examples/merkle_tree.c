/* The root of a Merkle tree over a buffer, by SHA-256: each block is hashed, and then
   pairs of hashes are, level by level. argv[1] scales the work. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BLOCK 1024
#define ROTR(x, n) ((x) >> (n) | (x) << (32 - (n)))

static const uint32_t initial[8] = {
    0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19
};

static const uint32_t round_constant[64] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2
};

static void compress(uint32_t state[8], const uint8_t *chunk)
{
    uint32_t w[64];
    for (int i = 0; i < 16; i++)
        w[i] = (uint32_t)chunk[4 * i] << 24 | chunk[4 * i + 1] << 16 | chunk[4 * i + 2] << 8 | chunk[4 * i + 3];
    for (int i = 16; i < 64; i++) {
        uint32_t s0 = ROTR(w[i - 15], 7) ^ ROTR(w[i - 15], 18) ^ w[i - 15] >> 3;
        uint32_t s1 = ROTR(w[i - 2], 17) ^ ROTR(w[i - 2], 19) ^ w[i - 2] >> 10;
        w[i] = w[i - 16] + s0 + w[i - 7] + s1;
    }
    uint32_t a = state[0], b = state[1], c = state[2], d = state[3];
    uint32_t e = state[4], f = state[5], g = state[6], h = state[7];
    for (int i = 0; i < 64; i++) {
        uint32_t t1 = h + (ROTR(e, 6) ^ ROTR(e, 11) ^ ROTR(e, 25)) + ((e & f) ^ (~e & g)) + round_constant[i] + w[i];
        uint32_t t2 = (ROTR(a, 2) ^ ROTR(a, 13) ^ ROTR(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
        h = g; g = f; f = e; e = d + t1;
        d = c; c = b; b = a; a = t1 + t2;
    }
    state[0] += a; state[1] += b; state[2] += c; state[3] += d;
    state[4] += e; state[5] += f; state[6] += g; state[7] += h;
}

/* `length` is a multiple of 64, so the padding is a chunk of its own. */
static void sha256(uint8_t digest[32], const uint8_t *message, size_t length)
{
    uint32_t state[8];
    uint8_t padding[64] = { 0x80 };
    memcpy(state, initial, sizeof state);
    for (size_t at = 0; at < length; at += 64) compress(state, message + at);
    for (int i = 0; i < 8; i++) padding[63 - i] = (uint8_t)((uint64_t)length * 8 >> 8 * i);
    compress(state, padding);
    for (int i = 0; i < 32; i++) digest[i] = (uint8_t)(state[i / 4] >> (24 - i % 4 * 8));
}

static void merkle_root(uint8_t root[32], const uint8_t *data, size_t blocks)
{
    uint8_t *level = malloc(32 * blocks), *next = malloc(32 * blocks);
    if (!level || !next) exit(1);
    for (size_t i = 0; i < blocks; i++) sha256(level + 32 * i, data + BLOCK * i, BLOCK);
    for (size_t n = blocks; n > 1; n = (n + 1) / 2) {
        for (size_t i = 0; i < n / 2; i++) sha256(next + 32 * i, level + 64 * i, 64);
        if (n % 2) memcpy(next + n / 2 * 32, level + (n - 1) * 32, 32);
        uint8_t *tmp = level;
        level = next;
        next = tmp;
    }
    memcpy(root, level, 32);
    free(level); free(next);
}

int main(int argc, char **argv)
{
    double scale = argc > 1 ? atof(argv[1]) : 1.0;
    if (!(scale >= 0.01 && scale <= 64)) return 2;
    size_t blocks = (size_t)(12000 * scale);
    uint8_t *data = malloc(BLOCK * blocks), root[32];
    if (!data) return 1;
    for (size_t i = 0; i < BLOCK * blocks; i++) data[i] = (uint32_t)i * 2654435761u >> 24;

    for (int edit = 0; edit < 20; edit++) {
        merkle_root(root, data, blocks);
        memcpy(data + edit * 37 % blocks * BLOCK, root, sizeof root);
    }
    for (int i = 0; i < 8; i++) printf("%02x", root[i]);
    printf("\n");
    free(data);
    return 0;
}
