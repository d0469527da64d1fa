#include <sys/stat.h>

#include <atomic>
#include <filesystem>
#include <thread>

#include "core/files.h"
#include "core/hash.h"
#include "core/parallel.h"
#include "support/tensors.h"

namespace kiln {
namespace {

TEST(Files, ReplacingAFileKeepsItsMappingsLinksAndMode) {
  const test::TemporaryFolder folder;
  const std::string path = folder.file("engine"), link = folder.file("latest");
  write_file(path, "old");
  chmod(path.c_str(), 0600);
  std::filesystem::create_symlink("engine", link);
  const Bytes old = map_file(path);
  write_file(link, "new");
  EXPECT_EQ(old.text(), "old");
  EXPECT_EQ(map_file(path).text(), "new");
  EXPECT_EQ(std::filesystem::status(path).permissions(), static_cast<std::filesystem::perms>(0600));
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 2);
}

TEST(Files, PipesAndEmptyFilesWork) {
  const test::TemporaryFolder folder;
  write_file(folder.file("empty"), "");
  EXPECT_TRUE(map_file(folder.file("empty")).empty());

  const std::string pipe = folder.file("pipe");
  ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0);
  std::thread writer([&] { write_file(pipe, "streamed"); });
  EXPECT_EQ(map_file(pipe).text(), "streamed");
  writer.join();
}

TEST(Files, FailuresNameThePathAndTheReason) {
  const test::TemporaryFolder folder;
  EXPECT_TRUE(test::fails_with([&] { map_file(folder.file("absent")); }, "absent': No such file"));
  EXPECT_TRUE(test::fails_with([&] { map_file(folder.path()); }, "Is a directory"));
  EXPECT_TRUE(test::fails_with([&] { write_file(folder.file("a/b"), "x"); }, "a/b': No such file"));
}

TEST(Hash, IsXxh3HoweverTheBytesAreSplit) {
  EXPECT_EQ(checksum({}), 0x2d06800538d394c2);
  EXPECT_EQ(digest(""), "99aa06d3014798d86001c324468d497f");
  const Bytes whole = test::random_tensor({1000}, 1).bytes();
  EXPECT_EQ(checksum(std::array{whole.slice(0, 7), Bytes(), whole.slice(7, 3993)}), checksum({&whole, 1}));
}

TEST(Parallel, RunsEachIndexOnceAndStopsAtAFailure) {
  std::vector<int> visits(100);
  parallel_for_each(100, [&](int64_t i) { ++visits[i]; });
  EXPECT_EQ(visits, std::vector<int>(100, 1));

  std::atomic<int> started = 0;
  const auto failing = [&](int64_t) {
    ++started;
    with_context("outer", [] { fail(ErrorKind::io, "It broke."); });
  };
  EXPECT_TRUE(test::fails_with([&] { parallel_for_each(10000, failing); }, "outer: It broke."));
  EXPECT_LE(started, available_cores());
}

}  // namespace
}  // namespace kiln
