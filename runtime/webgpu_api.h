/* The part of wgpu-native's ABI that webgpu.c uses. A test checks it against the library's headers.
 *
 * The ABI changes from release to release, so this holds for one range of versions. A field that is
 * only ever zero here is called `unused`. */
#ifndef XCC_WEBGPU_API_H
#define XCC_WEBGPU_API_H

#include "driver.h"

enum { WG_FIRST_VERSION = 0x1d000101, WG_LAST_VERSION = 0x1d0001ff }; /* 29.0.1.1 and its patches */

enum {
    WG_SUCCESS = 1, /* of every kind of status */
    WG_ALLOW_SPONTANEOUS = 3,
    WG_ERROR_OUT_OF_MEMORY = 3,
    WG_TYPE_WGSL = 2,
    WG_TYPE_INSTANCE_EXTRAS = 0x30004,
    WG_BACKENDS_PRIMARY = 0x2d,
    WG_ADAPTER_CPU = 3,
    WG_FEATURE_F64 = 0x3001d,
    WG_FEATURE_I64 = 0x30026,
    WG_USAGE_MAP_READ = 1,
    WG_USAGE_COPY_SOURCE = 4,
    WG_USAGE_COPY_TARGET = 8,
    WG_USAGE_UNIFORM = 0x40,
    WG_USAGE_STORAGE = 0x80,
    WG_MAP_READ = 1,
    WG_STAGE_COMPUTE = 4,
    WG_BINDING_UNIFORM = 2,
    WG_BINDING_STORAGE = 3,
    WG_CHECK_BOUNDS = 1
};

typedef struct wg_object *wg_handle;

struct wg_text {
    const char *data;
    size_t length;
};

struct wg_chain {
    const void *next;
    uint32_t type;
};

struct wg_instance_extras {
    struct wg_chain chain;
    uint64_t backends, flags;
    uint64_t unused[10];
};

struct wg_instance_descriptor {
    const void *next;
    uint64_t unused[3];
};

struct wg_adapter_info {
    const void *next;
    struct wg_text vendor, architecture, device, description;
    uint32_t backend, type, vendor_id, device_id;
    uint32_t unused[2];
};

struct wg_limits {
    const void *next;
    uint32_t counts[14];
    uint64_t uniform_binding_bytes, storage_binding_bytes;
    uint32_t uniform_alignment, storage_alignment, vertex_buffers;
    uint64_t buffer_bytes;
    uint32_t of_drawing[5];
    uint32_t group_bytes, group_threads, group_size[3], groups;
    uint32_t immediate_bytes;
};

/* The callbacks differ in their leading parameters, and all end with these two pointers. */
struct wg_callback {
    const void *next;
    uint32_t mode;
    void (*function)(void);
    void *context, *unused;
};

struct wg_error_callback {
    const void *next;
    void (*function)(const wg_handle *device, uint32_t type, struct wg_text message, void *context, void *unused);
    void *context, *unused;
};

struct wg_device_descriptor {
    const void *next;
    struct wg_text label;
    size_t feature_count;
    const uint32_t *features;
    const struct wg_limits *limits;
    uint64_t unused[3];
    struct wg_callback on_loss;
    struct wg_error_callback on_error;
};

struct wg_buffer_descriptor {
    const void *next;
    struct wg_text label;
    uint64_t usage, bytes;
    uint32_t mapped;
};

struct wg_layout_entry {
    const void *next;
    uint32_t binding;
    uint64_t stages;
    uint32_t array_size;
    const void *buffer_next;
    uint32_t buffer_type, has_dynamic_offset;
    uint64_t unused[9];
};

struct wg_group_layout_descriptor {
    const void *next;
    struct wg_text label;
    size_t count;
    const struct wg_layout_entry *entries;
};

struct wg_pipeline_layout_descriptor {
    const void *next;
    struct wg_text label;
    size_t count;
    const wg_handle *groups;
    uint32_t unused;
};

struct wg_group_entry {
    const void *next;
    uint32_t binding;
    wg_handle buffer;
    uint64_t offset, bytes;
    uint64_t unused[2];
};

struct wg_group_descriptor {
    const void *next;
    struct wg_text label;
    wg_handle layout;
    size_t count;
    const struct wg_group_entry *entries;
};

struct wg_source {
    struct wg_chain chain;
    struct wg_text code;
};

struct wg_module_descriptor {
    const void *next;
    struct wg_text label;
};

struct wg_constant {
    const void *next;
    struct wg_text name;
    double value;
};

struct wg_pipeline_descriptor {
    const void *next;
    struct wg_text label;
    wg_handle layout;
    const void *stage_next;
    wg_handle module;
    struct wg_text entry_point;
    size_t constant_count;
    const struct wg_constant *constants;
};

/* X(result, name without `wgpu`, parameters...) */
#define WG_FUNCTIONS(X)                                                                                                \
    X(wg_handle, CreateInstance, const struct wg_instance_descriptor *)                                                \
    X(size_t, InstanceEnumerateAdapters, wg_handle, const void *, wg_handle *)                                         \
    X(uint32_t, AdapterGetInfo, wg_handle, struct wg_adapter_info *)                                                   \
    X(void, AdapterInfoFreeMembers, struct wg_adapter_info)                                                            \
    X(uint32_t, AdapterGetLimits, wg_handle, struct wg_limits *)                                                       \
    X(uint32_t, AdapterHasFeature, wg_handle, uint32_t)                                                                \
    X(uint64_t, AdapterRequestDevice, wg_handle, const struct wg_device_descriptor *, struct wg_callback)              \
    X(wg_handle, DeviceGetQueue, wg_handle)                                                                            \
    X(uint32_t, DevicePoll, wg_handle, uint32_t, const uint64_t *)                                                     \
    X(wg_handle, DeviceCreateBindGroupLayout, wg_handle, const struct wg_group_layout_descriptor *)                    \
    X(wg_handle, DeviceCreatePipelineLayout, wg_handle, const struct wg_pipeline_layout_descriptor *)                  \
    X(wg_handle, DeviceCreateShaderModuleTrusted, wg_handle, const struct wg_module_descriptor *, uint64_t)            \
    X(wg_handle, DeviceCreateComputePipeline, wg_handle, const struct wg_pipeline_descriptor *)                        \
    X(wg_handle, DeviceCreateBuffer, wg_handle, const struct wg_buffer_descriptor *)                                   \
    X(wg_handle, DeviceCreateBindGroup, wg_handle, const struct wg_group_descriptor *)                                 \
    X(wg_handle, DeviceCreateCommandEncoder, wg_handle, const void *)                                                  \
    X(void, CommandEncoderCopyBufferToBuffer, wg_handle, wg_handle, uint64_t, wg_handle, uint64_t, uint64_t)           \
    X(wg_handle, CommandEncoderBeginComputePass, wg_handle, const void *)                                              \
    X(wg_handle, CommandEncoderFinish, wg_handle, const void *)                                                        \
    X(void, ComputePassEncoderSetPipeline, wg_handle, wg_handle)                                                       \
    X(void, ComputePassEncoderSetBindGroup, wg_handle, uint32_t, wg_handle, size_t, const uint32_t *)                  \
    X(void, ComputePassEncoderDispatchWorkgroups, wg_handle, uint32_t, uint32_t, uint32_t)                             \
    X(void, ComputePassEncoderEnd, wg_handle)                                                                          \
    X(void, QueueWriteBuffer, wg_handle, wg_handle, uint64_t, const void *, size_t)                                    \
    X(uint64_t, QueueSubmitForIndex, wg_handle, size_t, const wg_handle *)                                             \
    X(uint64_t, BufferMapAsync, wg_handle, uint64_t, size_t, size_t, struct wg_callback)                               \
    X(const void *, BufferGetConstMappedRange, wg_handle, size_t, size_t)                                              \
    X(void, BufferUnmap, wg_handle)                                                                                    \
    X(void, BufferRelease, wg_handle)                                                                                  \
    X(void, BindGroupRelease, wg_handle)                                                                               \
    X(void, ShaderModuleRelease, wg_handle)                                                                            \
    X(void, ComputePipelineRelease, wg_handle)                                                                         \
    X(void, ComputePassEncoderRelease, wg_handle)                                                                      \
    X(void, CommandEncoderRelease, wg_handle)                                                                          \
    X(void, CommandBufferRelease, wg_handle)

#define WG_MEMBER(result, name, ...) result (*name)(__VA_ARGS__);
struct wg_functions {
    WG_FUNCTIONS(WG_MEMBER)
};

/* Loads the library, if there is one of a known version. */
INTERNAL enum fault wg_find_library(struct wg_functions *functions);

#endif
