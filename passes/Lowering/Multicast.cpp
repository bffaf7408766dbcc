//===- Multicast.cpp - Two producers that share their loads ---------------===//

#include "Multicast.h"

#include "mlir/IR/Matchers.h"
#include "tegula/Dialect/SchedulingAttrs.h"

namespace tegula::lowering {

/// The producer's variables: how many messages it has compared, and a bit for
/// each word that differed in the last.
constexpr unsigned kMessages = 0, kDifferences = 1;
/// The bit of the first word, which names the acquire and the slot.
constexpr uint32_t kHeader = 1;
constexpr int64_t kWordBytes = 4, kAllLanes = -1;

static bool isMulticast(Operation *op) {
  return op->hasAttr(hw::kMulticastAttr);
}

/// The words that follow the header of an acquire's message.
static SetVector<Value> getCoordinates(hw::RingAcquireOp acquire) {
  SetVector<Value> coordinates;
  for (Operation *user : acquire->getUsers())
    if (isMulticast(user))
      for (Value offset : cast<hw::BulkLoadOp>(user).getOffsets())
        if (!matchPattern(offset, m_Constant()))
          coordinates.insert(offset);
  return coordinates;
}

unsigned countIssuers(Operation *op) {
  for (; op; op = op->getParentOp())
    if (auto count = op->getAttrOfType<IntegerAttr>(hw::kIssuersAttr))
      return count.getInt();
  return 1;
}

Neighbour::Neighbour(Lowering &b, hw::ProducerOp producer)
    : b(b), producer(producer) {
  producer.walk([&](hw::RingAcquireOp acquire) {
    if (llvm::none_of(acquire->getUsers(), isMulticast))
      return;
    acquires.push_back(acquire);
    length = std::max<unsigned>(length, 1 + getCoordinates(acquire).size());
  });
}

std::optional<Neighbour> Neighbour::find(Lowering &b, Operation *op) {
  if (auto producer = dyn_cast<hw::ProducerOp>(op)) {
    Neighbour neighbour(b, producer);
    return neighbour.acquires.empty() ? std::nullopt : std::optional(neighbour);
  }
  if (llvm::none_of(op->getUsers(), isMulticast))
    return std::nullopt;
  return Neighbour(b, op->getParentOfType<hw::ProducerOp>());
}

Value Neighbour::getIssuer() {
  return countIssuers(producer) > 1 ? b.getWarpId() : b.i32(0);
}

Value Neighbour::getRank() {
  return b.reuse(Lowering::getKey<NVVM::ClusterId>(nullptr),
                 [&] { return NVVM::ClusterId::create(b, b.getI32Type()); });
}

Value Neighbour::agreesOn(uint32_t words) {
  return b.compare(
      LLVM::ICmpPredicate::eq,
      b.bitAnd(b.loadVariable(producer, kDifferences), b.i32(words)), b.i32(0));
}

Value Neighbour::getSignal(Value mailbox) {
  return b.offsetPointer(b.getSharedMemory(producer),
                         b.mul(mailbox, b.i32(hw::kMailboxBytes)));
}

/// The neighbour can be one message ahead, so two mailboxes take turns.
Value Neighbour::getCurrentMailbox() {
  return b.add(b.shl(getIssuer(), 1),
               b.bitAnd(b.loadVariable(producer, kMessages), b.i32(1)));
}

/// Lanes beyond the end of a message repeat its last word.
Value Neighbour::getWordAddress() {
  Value lane = getLane(), last = b.i32(length - 1);
  Value word =
      b.select(b.compare(LLVM::ICmpPredicate::ult, lane, last), lane, last);
  return b.offsetPointer(
      getSignal(getCurrentMailbox()),
      b.add(b.mul(word, b.i32(kWordBytes)), b.i32(hw::kMBarrierBytes)));
}

void Neighbour::greet() {
  // A grid of odd extent is launched without clusters.
  Value isAlone =
      b.compare(LLVM::ICmpPredicate::eq,
                NVVM::ClusterDim::create(b, b.getI32Type()), b.i32(1));
  b.storeVariable(producer, kMessages, b.i32(0));
  b.storeVariable(producer, kDifferences,
                  b.select(isAlone, b.i32(kHeader), b.i32(0)));

  Value isFirst = b.compare(LLVM::ICmpPredicate::eq, b.getThreadId(), b.i32(0));
  b.emitIf(isFirst, [&] {
    for (int64_t mailbox : llvm::seq(2 * countIssuers(producer)))
      NVVM::MBarrierInitOp::create(b, getSignal(b.i32(mailbox)), b.i32(1),
                                   Value());
  });
  // The fence lets a relaxed arrival publish the mbarriers, the rings' too.
  NVVM::FenceMbarrierInitOp::create(b);
  NVVM::ClusterArriveRelaxedOp::create(b, /*aligned=*/b.getUnitAttr());
  NVVM::ClusterWaitOp::create(b, /*aligned=*/b.getUnitAttr());
}

void Neighbour::send(SmallVector<Value> words) {
  words.resize(length, b.i32(0));
  Value lane = getLane();
  ownWord = words.pop_back_val();
  for (auto [index, word] : llvm::enumerate(words))
    ownWord = b.select(b.compare(LLVM::ICmpPredicate::eq, lane,
                                 b.i32(static_cast<int64_t>(index))),
                       word, ownWord);
  Value hasWord = b.compare(LLVM::ICmpPredicate::ult, lane, b.i32(length));
  thread::RemoteStoreOp::create(b, getWordAddress(), ownWord, getOtherRank(),
                                getSignal(getCurrentMailbox()),
                                b.both(agreesOn(kHeader), hasWord));
}

void Neighbour::announce(hw::RingAcquireOp acquire, Value slot) {
  constexpr int64_t kMaxSlots = 1 << 16;
  int64_t place = llvm::find(acquires, acquire) - acquires.begin() + 1;
  SmallVector<Value> words = {b.add(slot, b.i32(place * kMaxSlots))};
  for (Value coordinate : getCoordinates(acquire))
    words.push_back(b.readScalar(coordinate));
  send(std::move(words));
}

void Neighbour::compare() {
  b.emitIf(agreesOn(kHeader), [&] {
    Value messages = b.loadVariable(producer, kMessages);
    Value signal = getSignal(getCurrentMailbox());
    thread::RemoteArriveOp::create(b, signal, getOtherRank(),
                                   length * kWordBytes, b.isLeader(1));
    thread::MBarrierWaitOp::create(b, signal,
                                   b.bitAnd(b.lshr(messages, 1), b.i32(1)));
    Value theirWord = b.loadShared(getWordAddress(), b.getI32Type()).front();
    b.storeVariable(producer, kDifferences,
                    NVVM::VoteSyncOp::create(
                        b, b.getI32Type(), b.i32(kAllLanes),
                        b.compare(LLVM::ICmpPredicate::ne, theirWord, ownWord),
                        NVVM::VoteSyncKind::ballot));
    b.storeVariable(producer, kMessages, b.add(messages, b.i32(1)));
  });
}

void Neighbour::takeLeave() {
  send({b.i32(0)});
  b.barrier(/*warpsPerSet=*/1);
  compare();
}

Value Neighbour::wantsToo(hw::BulkLoadOp load) {
  auto acquire = load.getBuffer().getDefiningOp<hw::RingAcquireOp>();
  SetVector<Value> coordinates = getCoordinates(acquire);
  uint32_t words = kHeader;
  for (auto [index, coordinate] : llvm::enumerate(coordinates))
    if (llvm::is_contained(load.getOffsets(), coordinate))
      words |= kHeader << (index + 1);
  return agreesOn(words);
}

Value Neighbour::isOwnTurn() {
  Value turn = b.add(b.loadVariable(producer, kMessages), getIssuer());
  return b.compare(LLVM::ICmpPredicate::eq, b.bitAnd(turn, b.i32(1)),
                   getRank());
}

} // namespace tegula::lowering
