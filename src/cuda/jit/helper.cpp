#include "cuda/jit/helper.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <filesystem>

namespace kiln::cuda {
namespace {

template <class Transfer>
bool transfer_all(size_t size, Transfer transfer) {
  for (size_t done = 0; done < size;) {
    const ssize_t moved = transfer(done, size - done);
    if (moved > 0) done += moved;
    if (moved == 0 || (moved < 0 && errno != EINTR)) return false;
  }
  return true;
}

bool send_all(int socket, const void* data, size_t size) {
  return transfer_all(size, [&](size_t at, size_t rest) {
    return send(socket, static_cast<const char*>(data) + at, rest, MSG_NOSIGNAL);
  });
}

bool receive_all(int socket, void* data, size_t size) {
  return transfer_all(
      size, [&](size_t at, size_t rest) { return recv(socket, static_cast<char*>(data) + at, rest, 0); });
}

// This code is in lib/libkiln, or linked into a program in bin/.
std::string helper_path() {
  const std::string folder = own_folder();
  for (const char* name : {"/kiln-nvrtc", "/../lib/kiln-nvrtc"}) {
    if (!folder.empty() && access((folder + name).c_str(), X_OK) == 0) return folder + name;
  }
  return {};
}

}  // namespace

std::string own_folder() {
  Dl_info self{};
  if (dladdr(reinterpret_cast<void*>(&own_folder), &self) == 0 || !self.dli_fname) return {};
  return std::filesystem::path(self.dli_fname).parent_path();
}

Channel Channel::to_parent() { return Channel(STDIN_FILENO); }

bool Channel::send(std::string_view message) const {
  const uint64_t size = message.size();
  return send_all(socket_, &size, sizeof(size)) && send_all(socket_, message.data(), size);
}

std::optional<Bytes> Channel::receive() const {
  uint64_t size = 0;
  if (!receive_all(socket_, &size, sizeof(size))) return std::nullopt;
  Bytes message = Bytes::zeros(size);
  return receive_all(socket_, message.mutable_data(), size) ? std::optional(message) : std::nullopt;
}

std::unique_ptr<Helper> Helper::start(std::vector<std::string> arguments, int patience_seconds) {
  std::string path = helper_path();
  int ends[2];
  if (path.empty() || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) return nullptr;
  const timeval patience{.tv_sec = patience_seconds};
  setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  // What a library prints there would mix with this process's results.
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  std::vector<char*> words = {path.data()};
  for (std::string& argument : arguments) words.push_back(argument.data());
  words.push_back(nullptr);
  pid_t process = 0;
  const int status = posix_spawn(&process, path.c_str(), &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  if (status == 0) return std::unique_ptr<Helper>(new Helper(process, ends[0]));
  close(ends[0]);
  return nullptr;
}

Helper::~Helper() {
  // It may hang in a library. But if the host has reaped it already, its number may be another's by now.
  if (waitpid(process_, nullptr, WNOHANG) == 0) {
    kill(process_, SIGKILL);
    while (waitpid(process_, nullptr, 0) < 0 && errno == EINTR) continue;
  }
  close(socket_);
}

}  // namespace kiln::cuda
