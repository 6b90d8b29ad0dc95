/* Ray-traces a scene of spheres, with shadows, highlights and reflections, into an
   8-bit RGB picture. argv[1] scales the work. */
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_BOUNCES 4

typedef struct { float x, y, z; } vec3;
typedef struct { vec3 origin, direction; } ray;
typedef struct { vec3 centre, colour; float radius, mirror; } sphere;
typedef struct { const sphere *spheres; int count; vec3 light; } scene;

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

static vec3 add(vec3 a, vec3 b) { return (vec3){ a.x + b.x, a.y + b.y, a.z + b.z }; }
static vec3 sub(vec3 a, vec3 b) { return (vec3){ a.x - b.x, a.y - b.y, a.z - b.z }; }
static vec3 times(vec3 a, float s) { return (vec3){ a.x * s, a.y * s, a.z * s }; }
static float dot(vec3 a, vec3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
static vec3 normalise(vec3 a) { return times(a, 1 / sqrtf(dot(a, a))); }

/* The distance to the sphere along the ray, or a negative number. */
static float intersect(const sphere *s, ray r)
{
    vec3 to_centre = sub(s->centre, r.origin);
    float along = dot(to_centre, r.direction);
    float discriminant = along * along - dot(to_centre, to_centre) + s->radius * s->radius;
    if (discriminant < 0) return -1;
    return along - sqrtf(discriminant);
}

static const sphere *nearest_hit(const scene *world, ray r, float *distance)
{
    const sphere *nearest = NULL;
    *distance = 1e30f;
    for (int i = 0; i < world->count; i++) {
        float t = intersect(&world->spheres[i], r);
        if (t > 1e-3f && t < *distance) {
            *distance = t;
            nearest = &world->spheres[i];
        }
    }
    return nearest;
}

static int in_shadow(const scene *world, vec3 point)
{
    ray r = { point, world->light };
    for (int i = 0; i < world->count; i++)
        if (intersect(&world->spheres[i], r) > 1e-3f) return 1;
    return 0;
}

static vec3 trace(const scene *world, ray r)
{
    vec3 colour = { 0, 0, 0 };
    float weight = 1;
    for (int bounce = 0; bounce < MAX_BOUNCES && weight > 0.01f; bounce++) {
        float distance;
        const sphere *s = nearest_hit(world, r, &distance);
        if (!s) {
            vec3 sky = { 0.5f, 0.7f, 1.0f };
            return add(colour, times(sky, weight * (0.6f + 0.4f * r.direction.y)));
        }
        vec3 point = add(r.origin, times(r.direction, distance));
        vec3 normal = normalise(sub(point, s->centre));
        vec3 reflected = sub(r.direction, times(normal, 2 * dot(r.direction, normal)));
        float diffuse = 0.1f, highlight = 0;
        if (dot(normal, world->light) > 0 && !in_shadow(world, point)) {
            diffuse += 0.9f * dot(normal, world->light);
            highlight = fmaxf(dot(reflected, world->light), 0);
            for (int i = 0; i < 5; i++) highlight *= highlight;
        }
        colour = add(colour, times(s->colour, weight * diffuse * (1 - s->mirror)));
        colour = add(colour, times((vec3){ 1, 1, 1 }, weight * 0.5f * highlight));
        weight *= s->mirror;
        r = (ray){ point, reflected };
    }
    return colour;
}

static uint8_t to_byte(float v)
{
    return (uint8_t)(255 * sqrtf(fminf(fmaxf(v, 0), 1)));
}

static void render(uint8_t *picture, int width, int height, const scene *world, vec3 eye)
{
    for (int y = 0; y < height; y++)
        for (int x = 0; x < width; x++) {
            vec3 towards = { (x - 0.5f * width) / height, (0.3f * height - y) / height, 1 };
            vec3 colour = trace(world, (ray){ eye, normalise(towards) });
            uint8_t *pixel = picture + 3 * (y * width + x);
            pixel[0] = to_byte(colour.x);
            pixel[1] = to_byte(colour.y);
            pixel[2] = to_byte(colour.z);
        }
}

int main(int argc, char **argv)
{
    double scale = argc > 1 ? atof(argv[1]) : 1.0;
    if (!(scale >= 0.01 && scale <= 64)) return 2;
    int width = (int)(960 * sqrt(scale)), height = (int)(540 * sqrt(scale)), count = 50;
    uint8_t *picture = malloc((size_t)3 * width * height);
    sphere *spheres = malloc(sizeof(sphere) * count);
    if (!picture || !spheres) return 1;
    spheres[0] = (sphere){ { 0, -100, 8 }, { 0.8f, 0.8f, 0.7f }, 100, 0.2f };
    for (int i = 1; i < count; i++) {
        sphere *s = &spheres[i];
        s->radius = 0.25f + 0.4f * uniform();
        s->centre.x = i % 7 * 1.8f - 5.9f + uniform();
        s->centre.y = s->radius;
        s->centre.z = i / 7 * 1.6f + 3 + uniform();
        s->colour.x = uniform();
        s->colour.y = uniform();
        s->colour.z = uniform();
        s->mirror = i % 3 * 0.4f;
    }
    scene world = { spheres, count, normalise((vec3){ -1, 2, -0.7f }) };

    uint64_t h = 1;
    for (int frame = 0; frame < 6; frame++) {
        render(picture, width, height, &world, (vec3){ 0.3f * frame - 1, 2.5f, -2 });
        h = checksum(h, picture, (size_t)3 * width * height);
    }
    printf("%016llx\n", (unsigned long long)h);
    free(picture); free(spheres);
    return 0;
}
