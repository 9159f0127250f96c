#include "cuda/gpu_test.h"
#include "stoker/backend/cuda/machine.h"
#include "support/error_matchers.h"
#include "support/temporary_folder.h"

namespace stoker::test {
namespace {

class GpuChoice : public GpuTest {
 protected:
  GpuChoice() { options.batch_tokens = 8; }

  /// `--device cuda` fails with the reason; `auto` gives the CPU its turn, and may tell the reason.
  template <class E = DeviceError>
  void expect_unusable(const std::string& reason, bool auto_says_why = true) {
    options.device.kind = DeviceChoice::Kind::kCuda;
    EXPECT_THAT([&] { load(transformer); }, throws<E>(reason));
    options.device.kind = DeviceChoice::Kind::kAuto;
    EXPECT_EQ(load(transformer), nullptr);
    if (auto_says_why) {
      EXPECT_THAT(take_notices(), one_notice("using the CPU", reason));
    }
  }

  void make_fail(const std::string& failing, int status) {
    simulator.intercept = [=](const std::string& function) {
      return function == failing ? status : 0;
    };
  }

  Transformer transformer = random.transformer({.hidden = 6, .layers = 1, .positions = 8});
};

TEST_F(GpuChoice, WithoutAGpuAutoIsSilent) {
  setenv("CUDA_VISIBLE_DEVICES", "", 1);
  expect_unusable("CUDA_VISIBLE_DEVICES=\"\"", false);
  unsetenv("CUDA_VISIBLE_DEVICES");
  simulator.gpus.clear();
  expect_unusable("finds no GPU", false);
  libraries.clear();
  expect_unusable("no NVIDIA driver", false);
  has_kernels = false;
  expect_unusable("without the CUDA toolkit", false);
}

TEST_F(GpuChoice, AnUnusableGpuIsPassedOverWithTheReason) {
  make_fail("cuInit", 803);
  expect_unusable("CUDA_ERROR_SYSTEM_DRIVER_MISMATCH");
  make_fail("cuDevicePrimaryCtxRetain", 46);
  expect_unusable("CUDA_ERROR_DEVICE_UNAVAILABLE");
  make_fail("cuModuleLoadData", 221);
  expect_unusable("CUDA_ERROR_JIT_COMPILER_NOT_FOUND");
  make_fail("cuInit", 3);
  expect_unusable("forked");
  make_fail("cuInit", 34);
  expect_unusable("stub");
  make_fail("cublasLtMatmulAlgoGetHeuristic", 15);
  expect_unusable("no kernel for 16 rows of 6 inputs and 18 outputs");
  make_fail("", 0);

  simulator.gpus = {{.architecture = 75}};
  options.precision = Precision::kBf16;
  expect_unusable<UsageError>("needs sm_80");
  options.precision = Precision::kInt16;
  expect_unusable<UsageError>("is for CPUs");
  options.precision = Precision::kAuto;
  simulator.gpus = {{.architecture = 70}};
  expect_unusable("needs sm_75");
  libraries.erase("libcublasLt.so.13");
  expect_unusable("pip install nvidia-cublas-cu12");
  has_kernels = false;
  expect_unusable("without the CUDA toolkit");
}

TEST_F(GpuChoice, TheDriverMustHaveCuda12AndDecidesWhichCublas) {
  simulator.driver_version = 11'080;
  expect_unusable("too old: it supports CUDA 11.8, and stoker needs CUDA 12");
  simulator.driver_version = 12'040;
  expect_unusable("cuBLASLt is not installed");
  libraries.insert("libcublasLt.so.12");
  package_folders = {"", "/own", "/inherited"};
  opened_files.clear();
  EXPECT_NE(load(transformer), nullptr);
  EXPECT_THAT(opened_files, testing::ElementsAre("libcuda.so.1", "libnvidia-ml.so.1",
                                                 "/own/nvidia/cublas/lib/libcublasLt.so.12",
                                                 "/inherited/nvidia/cublas/lib/libcublasLt.so.12",
                                                 "libcublasLt.so.12"));
}

TEST_F(GpuChoice, TheNewestCublasAmongThePackagesComesFirst) {
  package_folders = {"/own", "/inherited"};
  libraries.insert("/own/nvidia/cublas/lib/libcublasLt.so.12");
  libraries.insert("/inherited/nvidia/cu13/lib/libcublasLt.so.13");
  load(transformer);
  EXPECT_EQ(opened_files.back(), "/inherited/nvidia/cu13/lib/libcublasLt.so.13");
}

TEST_F(GpuChoice, ADriverOlderThanTheToolkitOrAGpuNewerThanItGetsPtx) {
  libraries.insert("libcublasLt.so.12");
  const auto loads = [&](int driver_version, int architecture) {
    simulator.driver_version = driver_version;
    simulator.gpus = {{.architecture = architecture}};
    simulator.calls.clear();
    load(transformer);
    return std::pair(simulator.calls["machine code"], simulator.calls["PTX"]);
  };
  EXPECT_EQ(loads(13'000, 90), std::pair(1, 0));
  EXPECT_EQ(loads(13'000, 120), std::pair(1, 1));
  EXPECT_EQ(loads(12'020, 90), std::pair(0, 1));
  EXPECT_EQ(loads(12'000, 75), std::pair(0, 1));
  optimizations.machine_code = false;
  EXPECT_EQ(loads(13'000, 90), std::pair(0, 1));
}

TEST_F(GpuChoice, MachineCodeThatDoesNotLoadForAnyReasonGivesWayToPtx) {
  for (const int status : {200, 222, 999}) {
    simulator.calls.clear();
    simulator.intercept = [&](const std::string& function) {
      return function == "cuModuleLoadData" && simulator.calls[function] == 1 ? status : 0;
    };
    expect_reference(*load(transformer), transformer, random.batch(transformer, {3}));
    EXPECT_EQ(simulator.calls["PTX"], 1) << status;
  }
}

TEST_F(GpuChoice, ALibraryThatIsThereAndDoesNotLoadIsNamed) {
  broken_libraries = {"libcuda.so.1"};
  expect_unusable("libcuda.so.1 does not load");
  package_folders = {"/own"};
  broken_libraries = {"/own/nvidia/cu13/lib/libcublasLt.so.13", "libnvidia-ml.so.1"};
  EXPECT_NE(load(transformer), nullptr);
  libraries.erase("libcublasLt.so.13");
  expect_unusable("/own/nvidia/cu13/lib/libcublasLt.so.13 does not load");
}

TEST(SharedLibrary, IsAbsentOrFailsWithTheLoadersReason) {
  const TemporaryFolder folder;
  EXPECT_FALSE(cuda::open_shared_library("libstoker-absent.so.1"));
  EXPECT_FALSE(cuda::open_shared_library(folder.path() / "absent.so"));
  EXPECT_THAT([&] { cuda::open_shared_library(folder.write("cut.so", "short")); },
              throws<DeviceError>("cut.so does not load", "file too short"));
}

TEST_F(GpuChoice, TakesEveryUsableGpuAndDealsTheLanesOut) {
  simulator.gpus = {{}, {.architecture = 61}, {.architecture = 86}};
  const auto backend = load(transformer);
  EXPECT_THAT(take_notices(), one_notice("passing over", "cuda:1", "sm_61"));
  const BackendInfo& info = backend->info();
  EXPECT_EQ(info.device + " " + info.instruction_set, "cuda:0,2 sm_90, sm_86");
  EXPECT_EQ(info.precision, Precision::kFp16);
  EXPECT_EQ(info.lanes, 6);
  EXPECT_EQ(info.cores_per_lane, 0);

  simulator.gpus[2].history = {};
  expect_reference(*backend, transformer, random.batch(transformer, {4}), 1);
  const std::vector<DeviceReading> readings = backend->read_devices();
  EXPECT_EQ(readings[0].busy_seconds, 0);
  EXPECT_GT(readings[1].busy_seconds, 0);
  EXPECT_NEAR(readings[1].busy_seconds, simulator.gpus[2].history.computing_seconds(), 1e-9);
}

TEST_F(GpuChoice, AGpuThatWasNamedMustBeUsable) {
  simulator.gpus = {{}, {.architecture = 61}};
  options.device.ordinals = {0, 1};
  EXPECT_THAT([&] { load(transformer); }, throws<DeviceError>("cuda:1", "sm_61"));
  options.device.ordinals = {2};
  EXPECT_THAT([&] { load(transformer); }, throws<DeviceError>("no cuda:2"));
  options.device.ordinals = {0};
  EXPECT_EQ(load(transformer)->info().device, "cuda:0");
}

TEST_F(GpuChoice, ReadingsFollowTheUuidWhenGpusAreRenumbered) {
  simulator.gpus = {{}, {}, {.taken_bytes = 1000}};
  setenv("CUDA_VISIBLE_DEVICES", "GPU-a2,0", 1);
  const cuda::Machine machine(platform());
  ASSERT_EQ(machine.gpus().size(), 2);
  const DeviceReading first = machine.read(machine.gpus()[0]);
  EXPECT_EQ(first.device, "cuda:0");
  EXPECT_EQ(first.utilization_percent, 92);
  EXPECT_EQ(first.memory_used_bytes, 1000);
  EXPECT_EQ(first.power_watts, 302.5);
  EXPECT_EQ(first.clock_mhz, 1502);
  EXPECT_EQ(machine.read(machine.gpus()[1]).utilization_percent, 90);
  EXPECT_EQ(simulator.calls["cuDevicePrimaryCtxRetain"], 0);
}

TEST_F(GpuChoice, MigOrNoNvmlOnlyLeavesReadingsOut) {
  simulator.gpus = {{.is_mig = true}};
  const DeviceReading of_mig = load(transformer)->read_devices().at(0);
  EXPECT_GT(of_mig.memory_used_bytes.value_or(0), 0);
  EXPECT_FALSE(of_mig.utilization_percent || of_mig.power_watts || of_mig.clock_mhz);

  make_fail("nvmlInit_v2", 9);
  EXPECT_FALSE(load(transformer)->read_devices().at(0).memory_used_bytes);
  libraries.erase("libnvidia-ml.so.1");
  EXPECT_EQ(load(transformer)->read_devices().at(0).memory_total_bytes, 1 << 30);
}

}  // namespace
}  // namespace stoker::test
