# Defines the targets ldgpu::static and ldgpu::shared, and the function ldgpu_add_stubs.

get_filename_component(_ldgpu_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
set(LDGPU_COMMAND "${_ldgpu_prefix}/bin/ldgpu" CACHE FILEPATH "The ldgpu program for this machine")

if(NOT TARGET ldgpu::static)
  add_library(ldgpu::static STATIC IMPORTED)
  set_target_properties(ldgpu::static PROPERTIES
    IMPORTED_LOCATION "${_ldgpu_prefix}/lib/libldgpu.a"
    INTERFACE_INCLUDE_DIRECTORIES "${_ldgpu_prefix}/include"
    INTERFACE_LINK_LIBRARIES "pthread;dl;m"
    INTERFACE_LINK_OPTIONS "LINKER:--gc-sections,--exclude-libs=libldgpu.a")

  add_library(ldgpu::shared SHARED IMPORTED)
  set_target_properties(ldgpu::shared PROPERTIES
    IMPORTED_LOCATION "${_ldgpu_prefix}/lib/libldgpu.so"
    IMPORTED_SONAME libldgpu.so
    INTERFACE_INCLUDE_DIRECTORIES "${_ldgpu_prefix}/include")
endif()
unset(_ldgpu_prefix)

# ldgpu_add_stubs(TARGET LIBRARY... [SHARED] [CUDA MAJOR] [STATUS CODE])
#
# Gives TARGET stand-ins in place of each LIBRARY, which is a name such as cublas or a path. They
# are compiled with the target's own include folders, and so learn its CUDA version from its cuda.h.
# SHARED links libldgpu.so, not libldgpu.a. CUDA and STATUS are the options of `ldgpu stub`.
function(ldgpu_add_stubs target)
  cmake_parse_arguments(PARSE_ARGV 1 stub "SHARED" "CUDA;STATUS" "")
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/ldgpu-stubs/${target}")
  set(options)
  if(DEFINED stub_CUDA)
    list(APPEND options "--cuda=${stub_CUDA}")
  endif()
  if(DEFINED stub_STATUS)
    list(APPEND options "--status=${stub_STATUS}")
  endif()
  execute_process(
    COMMAND "${LDGPU_COMMAND}" stub --json ${options} -o "${folder}" -- ${stub_UNPARSED_ARGUMENTS}
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    OUTPUT_VARIABLE report
    COMMAND_ERROR_IS_FATAL ANY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${LDGPU_COMMAND}")

  string(JSON count LENGTH "${report}")
  math(EXPR last "${count} - 1")
  foreach(index RANGE ${last})
    string(JSON source GET "${report}" ${index} source)
    target_sources(${target} PRIVATE "${source}")
    set(properties SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS -fno-lto)
    if(NOT CMAKE_C_COMPILER_LOADED)
      list(APPEND properties LANGUAGE CXX)
    endif()
    set_source_files_properties("${source}" TARGET_DIRECTORY ${target} PROPERTIES ${properties})
    string(JSON library GET "${report}" ${index} library)
    if(library)
      set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${library}")
    endif()
  endforeach()

  set(runtime ldgpu::static)
  if(stub_SHARED)
    set(runtime ldgpu::shared)
  endif()
  # Not target_link_libraries, which refuses to mix with a project's calls of its other form.
  set_property(TARGET ${target} APPEND PROPERTY LINK_LIBRARIES ${runtime} ${CMAKE_DL_LIBS})
  get_target_property(type ${target} TYPE)
  if(type MATCHES "STATIC|OBJECT")
    set_property(TARGET ${target} APPEND PROPERTY INTERFACE_LINK_LIBRARIES "$<LINK_ONLY:${runtime}>")
  endif()
endfunction()
