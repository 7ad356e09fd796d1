"""Turn LLVM IR into object code. This also runs as a script, so it imports nothing of ours.

The script reads jobs from its input and writes their objects to its output, as `marshal` data.
"""

from __future__ import annotations

import marshal
import sys

_OPTIONS = (
    # Otherwise LLVM tests whether rows overlap once for a whole loop nest. In a stencil they then
    # always do, and the vectorised loop never runs.
    "-hoist-runtime-checks=false",
    # These copies of a loop take long to compile, and gain nothing on the benchmarks.
    "-unroll-runtime=false",
    "-force-target-max-vector-interleave=2",
)


def _has_avx512(processor: str, features: str) -> bool:
    return "+avx512f" in features or processor == "x86-64-v4"


def lanes_of(processor: str, features: str) -> int:
    """How many iterations run side by side, or 0 if loads and stores take no masks.

    With AVX2 that is two vectors, which hide each other's latency.
    """
    return 8 * ("+avx2" in features or _has_avx512(processor, features))


def object_code(source: str, processor: str, features: str) -> bytes:
    from llvmlite import binding

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    binding.initialize_native_asmparser()
    for option in _OPTIONS:
        binding.set_option("adtransform", option)
    target = binding.Target.from_triple(binding.get_process_triple())
    machine = target.create_target_machine(processor, features, 2, "pic", "small")
    with binding.create_context() as context, binding.parse_assembly(source, context) as module:
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        tuning = binding.create_pipeline_tuning_options(3)
        tuning.slp_vectorization = True
        # Two of the widest vectors are more than many inner loops have to do.
        tuning.loop_interleaving = not _has_avx512(processor, features)
        passes = binding.create_pass_builder(machine, tuning)
        passes.getModulePassManager().run(module, passes)
        code: bytes = machine.emit_object(module)
    return code


def _serve() -> None:
    sys.path.append(sys.argv[1])  # where llvmlite is
    import llvmlite.binding  # noqa: F401  # while the first job is being written

    while job := marshal.load(sys.stdin.buffer):
        marshal.dump(object_code(*job), sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve()
