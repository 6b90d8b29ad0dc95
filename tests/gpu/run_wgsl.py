"""Runs one group of each WGSL kernel through the `wgpu` package, apart from the C runtime.

Standard input is a pickle of the arena, the uniforms and a list of (text, features). Standard
output is a pickle of the arenas afterwards. It is a process of its own, so that it can choose a driver.
"""

import functools
import pickle
import sys

import wgpu


@functools.cache
def device_with(features):
    return wgpu.gpu.request_adapter_sync().request_device_sync(required_features=list(features))


def arena_after(device, text, arena, uniforms):
    stage = {"module": device.create_shader_module(code=text), "entry_point": "kernel_main"}
    stage["constants"] = {"abilities": 0}  # as in the driver; the library then folds more
    pipeline = device.create_compute_pipeline(layout="auto", compute=stage)
    buffers = [
        device.create_buffer_with_data(data=arena, usage="STORAGE|COPY_SRC"),
        device.create_buffer_with_data(data=uniforms, usage="UNIFORM"),
    ]
    entries = [{"binding": number, "resource": {"buffer": buffer}} for number, buffer in enumerate(buffers)]
    encoder = device.create_command_encoder()
    compute = encoder.begin_compute_pass()
    compute.set_pipeline(pipeline)
    compute.set_bind_group(0, device.create_bind_group(layout=pipeline.get_bind_group_layout(0), entries=entries))
    compute.dispatch_workgroups(1)
    compute.end()
    device.queue.submit([encoder.finish()])
    return bytes(device.queue.read_buffer(buffers[0]))


if __name__ == "__main__":
    arena, uniforms, kernels = pickle.load(sys.stdin.buffer)
    arenas = [arena_after(device_with(features), text, arena, uniforms) for text, features in kernels]
    pickle.dump(arenas, sys.stdout.buffer)
