#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/bytes.h"

namespace kiln::cuda {

// One end of the connection between a process and its helper. Failure means that the other is gone.
class Channel {
 public:
  explicit Channel(int socket) : socket_(socket) {}
  static Channel to_parent();

  bool send(std::string_view message) const;
  std::optional<Bytes> receive() const;

 protected:
  int socket_;
};

// The program kiln-nvrtc, which lies beside libkiln, working for this process until this object goes.
class Helper : public Channel {
 public:
  // Null if the program is missing or cannot start. With `patience_seconds`, receiving fails after that long.
  static std::unique_ptr<Helper> start(std::vector<std::string> arguments, int patience_seconds = 0);
  Helper(const Helper&) = delete;
  ~Helper();

 private:
  Helper(int process, int socket) : Channel(socket), process_(process) {}

  int process_;
};

// The folder of libkiln, or of the program that this code is linked into.
std::string own_folder();

}  // namespace kiln::cuda
