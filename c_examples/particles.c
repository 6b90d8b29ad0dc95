/* Molecular dynamics: Lennard-Jones particles in a periodic box, by velocity Verlet.
   Every pair is visited, and those beyond a cutoff are skipped. argv[1] scales the work. */
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct { double x, y, z; } vec3;
typedef struct { vec3 position, velocity, force; double mass, energy; } particle;

static uint32_t seed = 12345;

static float uniform(void)
{
    seed = seed * 1664525u + 1013904223u;
    return (seed >> 8) / 16777216.0f;
}

static uint64_t checksum(uint64_t h, const void *data, size_t bytes)
{
    const unsigned char *p = data;
    uint64_t word;
    for (; bytes >= 8; p += 8, bytes -= 8) {
        memcpy(&word, p, 8);
        h = ((h << 23 | h >> 41) ^ word) * 0x9e3779b97f4a7c15u;
    }
    for (; bytes > 0; bytes--)
        h = ((h << 23 | h >> 41) ^ *p++) * 0x9e3779b97f4a7c15u;
    return h;
}

static double nearest_image(double d, double box)
{
    if (d > 0.5 * box) return d - box;
    if (d < -0.5 * box) return d + box;
    return d;
}

static void compute_forces(particle *p, int n, double box, double cutoff)
{
    for (int i = 0; i < n; i++) {
        vec3 f = { 0, 0, 0 };
        double energy = 0;
        for (int j = 0; j < n; j++) {
            if (j == i) continue;
            double dx = nearest_image(p[i].position.x - p[j].position.x, box);
            double dy = nearest_image(p[i].position.y - p[j].position.y, box);
            double dz = nearest_image(p[i].position.z - p[j].position.z, box);
            double r2 = dx * dx + dy * dy + dz * dz;
            if (r2 > cutoff * cutoff) continue;
            double inv2 = 1 / r2, inv6 = inv2 * inv2 * inv2;
            double push = 24 * inv2 * inv6 * (2 * inv6 - 1);
            f.x += push * dx;
            f.y += push * dy;
            f.z += push * dz;
            energy += 2 * inv6 * (inv6 - 1);
        }
        p[i].force = f;
        p[i].energy = energy;
    }
}

static void kick(particle *p, int n, double dt)
{
    for (int i = 0; i < n; i++) {
        p[i].velocity.x += dt * p[i].force.x / p[i].mass;
        p[i].velocity.y += dt * p[i].force.y / p[i].mass;
        p[i].velocity.z += dt * p[i].force.z / p[i].mass;
    }
}

static double wrap(double x, double box)
{
    return x - box * floor(x / box);
}

static void drift(particle *p, int n, double dt, double box)
{
    for (int i = 0; i < n; i++) {
        p[i].position.x = wrap(p[i].position.x + dt * p[i].velocity.x, box);
        p[i].position.y = wrap(p[i].position.y + dt * p[i].velocity.y, box);
        p[i].position.z = wrap(p[i].position.z + dt * p[i].velocity.z, box);
    }
}

int main(int argc, char **argv)
{
    double scale = argc > 1 ? atof(argv[1]) : 1.0;
    if (!(scale >= 0.01 && scale <= 64)) return 2;
    int n = (int)(2000 * sqrt(scale)), side = (int)ceil(cbrt(n));
    double spacing = 1.15, box = side * spacing, cutoff = 2.5, dt = 0.004;
    particle *p = calloc(n, sizeof(particle));
    if (!p) return 1;
    for (int i = 0; i < n; i++) {
        p[i].position = (vec3){ i % side * spacing, i / side % side * spacing, i / side / side * spacing };
        p[i].velocity.x = 2 * uniform() - 1;
        p[i].velocity.y = 2 * uniform() - 1;
        p[i].velocity.z = 2 * uniform() - 1;
        p[i].mass = 1 + i % 3 * 0.5;
    }

    compute_forces(p, n, box, cutoff);
    for (int step = 0; step < 60; step++) {
        kick(p, n, dt / 2);
        drift(p, n, dt, box);
        compute_forces(p, n, box, cutoff);
        kick(p, n, dt / 2);
    }

    printf("%016llx\n", (unsigned long long)checksum(1, p, sizeof(particle) * n));
    free(p);
    return 0;
}
