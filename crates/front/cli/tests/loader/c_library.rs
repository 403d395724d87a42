//! libldgpu, as pkg-config and CMake offer it.

use crate::support::{Cuda, Project, headers};

#[test]
fn finds_loads_and_explains_from_c_and_cpp() {
    let project = Project::new();
    let script = "strict='-Wall -Wextra -pedantic -Werror'
        cc -std=c99 $strict use_ldgpu.c $LDGPU -o shared
        c++ $strict -x c++ use_ldgpu.c $(pkg-config --cflags --libs ldgpu-static) -o static
        test $(pkg-config --modversion ldgpu) = $(ldgpu --version | cut -d' ' -f2)
        ldd static";
    assert!(!project.shell(script).succeeds().stdout.contains("ldgpu"));
    for program in ["shared", "static"] {
        project.run(Cuda::Both, program).succeeds().says(&[
            "nvidia/cu13/include\n",
            "nvidia/cuda_nvcc/nvvm/libdevice/libdevice.10.bc\n",
            "null: a name is NULL",
            "NVRTC 12 of CUDA 12",
            "/libnvrtc.so.12\n",
            "/libcudart.so.12\n",
            "cannot use nothing of nvrtc",
            "undefined symbol: nothing",
            "cannot load libnothing.so",
        ]);
        project
            .run(Cuda::None, program)
            .exits(3)
            .says(&["nvrtc", "hint:"]);
    }
}

#[test]
fn exports_what_the_header_declares_and_the_stand_ins_call() {
    let project = Project::new();
    let exported = "nm -D --defined-only -j $PREFIX/lib/libldgpu.so | sort";
    let declared = r"(grep -o 'ldgpu_[a-z_]*(' $PREFIX/include/ldgpu.h | tr -d '('
        echo ldgpu_stub_resolve_1) | sort";
    let [exported, declared] = [exported, declared].map(|text| project.shell(text).succeeds());
    assert_eq!(exported.stdout, declared.says(&["ldgpu_find"]).stdout);
}

#[test]
fn cmake_gives_stand_ins_to_a_static_library_of_a_cpp_project() {
    let project = Project::new();
    let script = format!(
        r#"cp use_runtime.c use_runtime.cpp
        echo > empty.cpp
        cat > CMakeLists.txt <<END
cmake_minimum_required(VERSION 3.20)
project(app CXX)
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION ON)
find_package(ldgpu 0.1 REQUIRED)
add_library(inner STATIC use_runtime.cpp)
ldgpu_add_stubs(inner cudart SHARED)
add_executable(app empty.cpp)
target_link_libraries(app inner)
END
        CXXFLAGS="{} -Wall -Wextra -Werror" cmake -B build
        cmake --build build"#,
        headers(12)
    );
    project.shell(&script).succeeds();
    let outcome = project.run(Cuda::Both, "build/app").succeeds();
    outcome.says(&["version 0: 12", "reason: none"]);
}
