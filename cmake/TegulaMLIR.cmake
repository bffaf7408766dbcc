# Finds MLIR 22 and defines TegulaUpstream, which links it and LLVM statically.

find_package(MLIR CONFIG QUIET HINTS /usr/lib/llvm-22/lib/cmake/mlir)
if(NOT MLIR_FOUND OR NOT LLVM_VERSION_MAJOR EQUAL 22)
  message(FATAL_ERROR
    "tegula needs MLIR 22. On Debian or Ubuntu, run tools/install-packages.sh, or:\n"
    "  apt-get install libmlir-22-dev mlir-22-tools llvm-22-dev clang-22 lld-22 "
    "libzstd-dev zlib1g-dev\n"
    "To use another installation, set MLIR_DIR to its lib/cmake/mlir folder.")
endif()
include_directories(SYSTEM ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})
find_program(TEGULA_MLIR_TBLGEN mlir-tblgen HINTS "${LLVM_TOOLS_BINARY_DIR}" REQUIRED)

# Packaged archives name the shared libLLVM and libMLIR as their dependencies.
# Those would clash with any other LLVM in the process, such as Triton's.
foreach(library IN LISTS MLIR_EXPORTED_TARGETS)
  get_target_property(dependencies ${library} INTERFACE_LINK_LIBRARIES)
  if(dependencies)
    list(REMOVE_ITEM dependencies MLIR "$<LINK_ONLY:MLIR>")
    list(TRANSFORM dependencies REPLACE "^(LLVM|\\$<LINK_ONLY:LLVM>)$" LLVMSupport)
    set_target_properties(${library} PROPERTIES INTERFACE_LINK_LIBRARIES "${dependencies}")
  endif()
endforeach()
find_library(TEGULA_ZLIB NAMES libz.a z REQUIRED)
find_library(TEGULA_ZSTD NAMES libzstd.a zstd REQUIRED)
set_target_properties(LLVMSupport PROPERTIES
  INTERFACE_LINK_LIBRARIES "LLVMDemangle;${TEGULA_ZLIB};${TEGULA_ZSTD};dl;m")

add_library(TegulaUpstream INTERFACE)
target_link_libraries(TegulaUpstream INTERFACE
  MLIRAnalysis MLIRIR MLIRParser MLIRPass MLIRTransforms MLIRTransformUtils
  MLIRArithDialect MLIRArithUtils MLIRControlFlowDialect MLIRFuncDialect MLIRMathDialect
  MLIRSCFDialect MLIRSCFTransforms MLIRSCFUtils MLIRUBDialect
  MLIRLLVMDialect MLIRLLVMIRTransforms MLIRNVVMDialect
  MLIRArithToLLVM MLIRControlFlowToLLVM MLIRNVVMToLLVM MLIRSCFToControlFlow MLIRUBToLLVM
  MLIRReconcileUnrealizedCasts
  MLIRTargetLLVMIRExport MLIRBuiltinToLLVMIRTranslation MLIRLLVMToLLVMIRTranslation
  MLIRNVVMToLLVMIRTranslation
  LLVMCore LLVMBitReader LLVMBitWriter LLVMIRReader LLVMLinker LLVMPasses LLVMipo
  LLVMFrontendOpenMP LLVMOrcJIT
  LLVMNVPTXCodeGen LLVMNVPTXDesc LLVMNVPTXInfo
  LLVM${LLVM_NATIVE_ARCH}CodeGen LLVM${LLVM_NATIVE_ARCH}Desc LLVM${LLVM_NATIVE_ARCH}Info)
