/* A Vulkan driver that passes everything on to the one at FAILING_ICD_LIBRARY, until a call is to fail.
 * FAILING_ICD_FAULT is "NAME N RESULT": from its Nth call on, that function gives that VkResult. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef void *finder(void *object, const char *name);
typedef int command(void *, void *, void *, void *, void *, void *); /* none that can fail takes more */

static finder *find_in_device;
static command *failing;
static char failing_name[64];
static int calls_left, failure;

static void *real(const char *name)
{
    return dlsym(dlopen(getenv("FAILING_ICD_LIBRARY"), RTLD_NOW), name);
}

static int fail_in_time(void *a, void *b, void *c, void *d, void *e, void *f)
{
    return --calls_left > 0 ? failing(a, b, c, d, e, f) : failure;
}

static void *wrapped(void *function, const char *name)
{
    if (!function || strcmp(name, failing_name) != 0)
        return function;
    failing = function;
    return fail_in_time;
}

static void *device_function(void *device, const char *name)
{
    return wrapped(find_in_device(device, name), name);
}

void *vk_icdGetInstanceProcAddr(void *instance, const char *name)
{
    void *function = ((finder *)real(__func__))(instance, name);
    if (!function || strcmp(name, "vkGetDeviceProcAddr") != 0)
        return wrapped(function, name);
    find_in_device = function;
    return device_function;
}

int vk_icdNegotiateLoaderICDInterfaceVersion(unsigned *version)
{
    if (sscanf(getenv("FAILING_ICD_FAULT"), "%63s %d %d", failing_name, &calls_left, &failure) != 3)
        abort();
    return ((int (*)(unsigned *))real(__func__))(version);
}
