"""runtime/webgpu_api.h agrees with the headers of the wgpu-native that is installed."""

import ctypes
import re
from pathlib import Path

from tests import support
from xcc.runtime.build import webgpu_library

# Ours, then theirs with its fields: `ours=theirs` where the names differ.
STRUCTS = {
    "text": "StringView data length",
    "chain": "ChainedStruct next type=sType",
    "instance_extras": "InstanceExtras chain backends flags",
    "instance_descriptor": "InstanceDescriptor next=nextInChain",
    "adapter_info": "AdapterInfo vendor device description type=adapterType vendor_id=vendorID device_id=deviceID",
    "limits": "Limits uniform_binding_bytes=maxUniformBufferBindingSize buffer_bytes=maxBufferSize "
    "storage_binding_bytes=maxStorageBufferBindingSize uniform_alignment=minUniformBufferOffsetAlignment "
    "group_bytes=maxComputeWorkgroupStorageSize group_threads=maxComputeInvocationsPerWorkgroup "
    "group_size[0]=maxComputeWorkgroupSizeX groups=maxComputeWorkgroupsPerDimension",
    "callback": "BufferMapCallbackInfo mode function=callback context=userdata1",
    "error_callback": "UncapturedErrorCallbackInfo function=callback context=userdata1",
    "device_descriptor": "DeviceDescriptor feature_count=requiredFeatureCount features=requiredFeatures "
    "limits=requiredLimits on_loss=deviceLostCallbackInfo on_error=uncapturedErrorCallbackInfo",
    "buffer_descriptor": "BufferDescriptor usage bytes=size",
    "layout_entry": "BindGroupLayoutEntry binding stages=visibility buffer_type=buffer.type "
    "has_dynamic_offset=buffer.hasDynamicOffset",
    "group_layout_descriptor": "BindGroupLayoutDescriptor count=entryCount entries",
    "pipeline_layout_descriptor": "PipelineLayoutDescriptor count=bindGroupLayoutCount groups=bindGroupLayouts",
    "group_entry": "BindGroupEntry binding buffer bytes=size",
    "group_descriptor": "BindGroupDescriptor layout count=entryCount entries",
    "source": "ShaderSourceWGSL chain code",
    "module_descriptor": "ShaderModuleDescriptor next=nextInChain",
    "constant": "ConstantEntry name=key value",
    "pipeline_descriptor": "ComputePipelineDescriptor layout module=compute.module entry_point=compute.entryPoint "
    "constant_count=compute.constantCount constants=compute.constants",
}
CONSTANTS = """
    SUCCESS=Status_Success SUCCESS=MapAsyncStatus_Success SUCCESS=RequestDeviceStatus_Success
    ALLOW_SPONTANEOUS=CallbackMode_AllowSpontaneous ERROR_OUT_OF_MEMORY=ErrorType_OutOfMemory
    TYPE_WGSL=SType_ShaderSourceWGSL TYPE_INSTANCE_EXTRAS=SType_InstanceExtras BACKENDS_PRIMARY=InstanceBackend_Primary
    ADAPTER_CPU=AdapterType_CPU FEATURE_F64=NativeFeature_ShaderF64 FEATURE_I64=NativeFeature_ShaderInt64
    USAGE_MAP_READ=BufferUsage_MapRead USAGE_COPY_SOURCE=BufferUsage_CopySrc USAGE_COPY_TARGET=BufferUsage_CopyDst
    USAGE_UNIFORM=BufferUsage_Uniform USAGE_STORAGE=BufferUsage_Storage MAP_READ=MapMode_Read
    STAGE_COMPUTE=ShaderStage_Compute BINDING_UNIFORM=BufferBindingType_Uniform
    BINDING_STORAGE=BufferBindingType_Storage CHECK_BOUNDS=ShaderRuntimeChecks_BoundsChecks
"""
HEADER = (support.ROOT / "runtime" / "webgpu_api.h").read_text()


def claims():
    version = ctypes.CDLL(webgpu_library()).wgpuGetVersion()
    yield f"WG_FIRST_VERSION <= {version} && {version} <= WG_LAST_VERSION"
    for pair in CONSTANTS.split():
        yield "WG_{} == (long)WGPU{}".format(*pair.split("="))
    for name, text in STRUCTS.items():
        ours, (theirs, *fields) = f"struct wg_{name}", f"WGPU{text}".split()
        yield f"sizeof({ours}) == sizeof({theirs})"
        for field in fields:
            our_field, their_field = field.split("=")[0], field.split("=")[-1]
            yield f"offsetof({ours}, {our_field}) == offsetof({theirs}, {their_field})"
            yield f"sizeof(({ours} *)0)->{our_field} == sizeof(({theirs} *)0)->{their_field}"


def compiled(text, *flags):
    folders = [f"-I{support.ROOT / 'runtime'}", f"-I{Path(webgpu_library()).parent}"]
    source = f'#include "webgpu_api.h"\n#include "wgpu.h"\n{text}'
    return support.succeeds(
        support.reference(*folders, *flags, "-w", "-xc", "-", stdin=source.encode())
    ).stdout.decode()


def test_structs_and_constants():
    assert set(re.findall(r"^struct wg_(\w+) {", HEADER, re.M)) == {*STRUCTS, "functions"}
    compiled("".join(f'_Static_assert({claim}, "");\n' for claim in claims()), "-fsyntax-only")


def test_functions_pass_their_arguments_alike():
    """Compares LLVM's declarations, in which all pointers are one type. Structs by value are checked above."""
    names = re.findall(r"X\([^,]+, (\w+),", HEADER.partition("#define WG_FUNCTIONS")[2])
    text = "#define OURS(type, name, ...) type ours##name(__VA_ARGS__); void *a##name[] = {ours##name, wgpu##name};\n"
    module = compiled(text + "WG_FUNCTIONS(OURS)", "-S", "-emit-llvm", "-o", "-")
    declared = re.findall(r"^declare (.*)@(ours|wgpu)(\w+)(\(.*\))", re.sub(r"%struct\.\w+", "", module), re.M)
    ours, theirs = (
        {name: (result, rest) for result, side, name, rest in declared if side == s} for s in ("ours", "wgpu")
    )
    assert set(ours) == set(names)
    assert ours == theirs
