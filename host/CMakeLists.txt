find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(nlohmann_json 3.9 REQUIRED)
# oneDNN's own package file asks for OpenCL's headers, which its sgemm does not need.
find_path(OCD_DNNL_INCLUDE_DIR dnnl.h REQUIRED)
find_library(OCD_DNNL_LIBRARY dnnl REQUIRED)

add_subdirectory(data)
add_subdirectory(scoring)

add_library(ocd_device OBJECT device/cpu_backend.cpp device/device.cpp device/operations.cpp)
ocd_configure_target(ocd_device)
target_include_directories(ocd_device SYSTEM PRIVATE ${OCD_DNNL_INCLUDE_DIR})
target_link_libraries(ocd_device PUBLIC OpenMP::OpenMP_CXX ${OCD_DNNL_LIBRARY})
if(OCD_WITH_CUDA)
  target_sources(ocd_device PRIVATE
    device/gpu.cpp
    ../cuda/conv_lstm.cu
    ../cuda/decoder_cluster_backward.cu
    ../cuda/decoder_cluster_forward.cu
    ../cuda/model_rows.cu)
  target_link_libraries(ocd_device PUBLIC ocd::kernels)
endif()

add_library(ocd STATIC
  learners/beam_search.cpp
  learners/learner.cpp
  learners/lesson.cpp
  learners/roll_in.cpp
  learners/trajectory_store.cpp
  models/conv_lstm.cpp
  models/ctc_head.cpp
  models/decoder.cpp
  models/encoder.cpp
  models/front_end.cpp
  models/parameters.cpp
  models/projection.cpp
  models/recogniser.cpp
  tasks/oracle_table.cpp
  tasks/transcription.cpp
  training/batch.cpp
  training/comparison.cpp
  training/first_model.cpp
  training/model.cpp
  training/optimizer.cpp
  training/progress.cpp
  training/recipe.cpp
  training/recipe_keys.cpp
  training/run_checks.cpp
  training/run_folder.cpp
  training/speech_set.cpp
  training/tensor_file.cpp
  training/trainer.cpp
  training/transcriber.cpp
  training/updater.cpp)
add_library(ocd::ocd ALIAS ocd)
ocd_configure_target(ocd)
target_link_libraries(ocd PUBLIC ocd_data ocd_device)

# The recipes become string literals, so that the command needs no files beside it.
file(GLOB recipes CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tools/recipes/*.json)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${recipes})
set(entries "")
foreach(recipe IN LISTS recipes)
  get_filename_component(name ${recipe} NAME_WE)
  file(READ ${recipe} json)
  string(APPEND entries "{\"${name}\", R\"json(${json})json\"},\n")
endforeach()
file(CONFIGURE OUTPUT generated/built_in_recipes.inc CONTENT "@entries@" @ONLY)
target_include_directories(ocd PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
