# Turns CMake's compile commands, which are for g++ and nvcc, into ones that clang 19 can parse.
# $shims is this folder, $cuda the toolkit, and $gcc the folder of g++'s own headers.

# clang borrows g++'s <omp.h>, less one form of an attribute that it does not know.
def from_gcc: . + " -idirafter \($gcc | @json) '-D__malloc__(...)=__malloc__'";

def from_nvcc:
  sub("^\\S+"; "clang++")
  | gsub(" \"?(-forward-unknown|--generate-code|--expt-|-lineinfo|-Xcompiler|-Xptxas)\\S*"; "")
  | gsub("-isystem="; "-isystem ")
  | sub(" -x cu "; " -x cuda --cuda-host-only --cuda-gpu-arch=sm_90 ")
  | . + " --cuda-path=\($cuda | @json) -D_CG_CLUSTER_INTRINSICS_AVAILABLE"
      + " -isystem \($cuda + "/include/cccl" | @json) -isystem \($shims | @json)";

map(
  if .file | endswith(".cu") then .command |= from_nvcc else .command |= from_gcc end
  | .command += " -w"
)
