#include "cuda/jit/worker.h"

#include <dlfcn.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "cuda/jit/embedded.h"
#include "cuda/jit/nvrtc.h"

namespace kiln::cuda {
namespace {

// Precedes the source of a request, and the cubin of an answer.
struct Header {
  uint64_t size;
  int32_t registers, spill_bytes;
};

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

bool send_message(int socket, const Module& message) {
  const Header header{message.code.size(), message.registers, message.spill_bytes};
  return send_all(socket, &header, sizeof(header)) &&
         send_all(socket, message.code.data(), message.code.size());
}

std::optional<Module> receive_message(int socket) {
  Header header{};
  if (!receive_all(socket, &header, sizeof(header))) return std::nullopt;
  Module message{Bytes::zeros(header.size), header.registers, header.spill_bytes};
  return receive_all(socket, message.code.mutable_data(), header.size) ? std::optional(message)
                                                                       : std::nullopt;
}

// This code is in lib/libkiln, or linked into a program in bin/.
std::string worker_path() {
  Dl_info self{};
  if (dladdr(reinterpret_cast<void*>(&worker_path), &self) == 0 || !self.dli_fname) return {};
  const std::filesystem::path folder = std::filesystem::path(self.dli_fname).parent_path();
  for (const char* name : {"kiln-nvrtc", "../lib/kiln-nvrtc"}) {
    if (!folder.empty() && access((folder / name).c_str(), X_OK) == 0) return folder / name;
  }
  return {};
}

}  // namespace

std::string compiler_identity() { return fmt::format("{}-{}", nvrtc_version(), embedded_files_digest()); }

std::unique_ptr<Worker> Worker::start(const std::string& architecture) {
  std::string words[] = {worker_path(), architecture, compiler_identity()};
  int ends[2];
  if (words[0].empty() || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) return nullptr;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  char* const arguments[] = {words[0].data(), words[1].data(), words[2].data(), nullptr};
  pid_t process = 0;
  const int status = posix_spawn(&process, arguments[0], &actions, nullptr, arguments, environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  if (status == 0) return std::unique_ptr<Worker>(new Worker(process, ends[0]));
  close(ends[0]);
  return nullptr;
}

Worker::~Worker() {
  shutdown(socket_, SHUT_RDWR);  // Closing would not reach the worker if the host has forked meanwhile.
  close(socket_);
  while (waitpid(process_, nullptr, 0) < 0 && errno == EINTR) continue;
}

std::optional<Module> Worker::compile(const std::string& source) const {
  if (!send_message(socket_, {Bytes::copy_of(source.data(), source.size())})) return std::nullopt;
  return receive_message(socket_);
}

int serve_compilations(const std::string& architecture, const std::string& identity) {
  try {
    if (identity != compiler_identity()) return 1;
    while (const std::optional<Module> request = receive_message(STDIN_FILENO)) {
      if (!send_message(STDIN_FILENO, compile_to_cubin(std::string(request->code.text()), architecture)))
        return 1;
    }
  } catch (const Error&) {
    return 1;
  }
  return 0;
}

}  // namespace kiln::cuda
