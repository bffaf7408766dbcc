//===- Errors.cpp - Diagnostics and failures as C sees them ---------------===//

#include "Errors.h"

using namespace llvm;

namespace tegula {

MessageList::MessageList(std::vector<Message> list)
    : messages(std::move(list)) {
  for (const Message &message : messages) {
    std::vector<tegula_location> &stack = stacks.emplace_back();
    for (const SourceLocation &location : message.stack)
      stack.push_back({location.file.c_str(), location.line, location.column});
    std::vector<tegula_field> &fields = fieldLists.emplace_back();
    for (const auto &[name, value] : message.fields)
      fields.push_back({name.c_str(), value.c_str()});
    views.push_back({message.severity, message.text.c_str(), stack.data(),
                     stack.size(), message.id.c_str(), fields.data(),
                     fields.size()});
  }
}

namespace {
struct LastError {
  std::string message;
  MessageList messages;
  tegula_fault fault = {};
  tegula_resource resource = {};
  tegula_error view = {TEGULA_OK, ""};
};
} // namespace

static thread_local LastError last;

tegula_status recordFailure(Error error) {
  last = LastError();
  handleAllErrors(std::move(error), [](Failure &failure) {
    last.message = std::move(failure.message);
    last.view = {failure.status, last.message.c_str()};
    if (failure.resource)
      last.view.resource = &(last.resource = *failure.resource);
    if (!failure.isA(LocatedFailure::classID()))
      return;
    auto &located = static_cast<LocatedFailure &>(failure);
    last.messages = MessageList(std::move(located.messages));
    last.view.diagnostics = last.messages.getViews().data();
    last.view.diagnostic_count = last.messages.getViews().size();
    if (located.fault)
      last.view.fault = &(last.fault = *located.fault);
  });
  return last.view.status;
}

tegula_status refuseNull(const char *function) {
  return recordFailure(
      invalidArgument(Twine(function) + " got a null pointer"));
}

} // namespace tegula

const tegula_error *tegula_last_error() { return &tegula::last.view; }
