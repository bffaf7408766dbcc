//===- HostInstructions.cpp - thread ops as runtime calls -----------------===//

#include "HostEmitter.h"
#include "Runtime/Numbers.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::sim;
using Scalar = llvm::Value *;

static Element getElement(Type type) {
  return llvm::TypeSwitch<Type, Element>(type)
      .Case([](IntegerType integer) {
        return static_cast<Element>(llvm::Log2_32(integer.getWidth() / 8));
      })
      .Case([](Float8E4M3FNType) { return Element::E4M3; })
      .Case([](Float8E5M2Type) { return Element::E5M2; })
      .Case([](Float16Type) { return Element::F16; })
      .Case([](BFloat16Type) { return Element::BF16; })
      .Case([](Float64Type) { return Element::F64; })
      .Default([](Type) { return Element::F32; });
}

static Combiner getCombiner(tile::AtomicKind kind) {
  using tile::AtomicKind;
  switch (kind) {
  case AtomicKind::Add:
    return Combiner::Add;
  case AtomicKind::And:
    return Combiner::And;
  case AtomicKind::Or:
    return Combiner::Or;
  case AtomicKind::Xor:
    return Combiner::Xor;
  case AtomicKind::Max:
    return Combiner::Max;
  case AtomicKind::Min:
    return Combiner::Min;
  case AtomicKind::UMax:
    return Combiner::UnsignedMax;
  case AtomicKind::UMin:
    return Combiner::UnsignedMin;
  case AtomicKind::FAdd:
    return Combiner::FloatAdd;
  case AtomicKind::Xchg:
    return Combiner::Exchange;
  case AtomicKind::FMax:
  case AtomicKind::FMin:
    break;
  }
  llvm_unreachable("the verifier refuses the kinds that PTX lacks");
}

/// An access of `count` values of one type, aligned to its size.
static AccessSite getAccess(const char *name, Type type, size_t count) {
  auto bytes = static_cast<uint32_t>(count * thread::getValueBits(type) / 8);
  return {{nullptr, name}, bytes, bytes};
}

void HostEmitter::emitIf(Value predicate, llvm::function_ref<void()> body) {
  if (!predicate)
    return body();
  llvm::BasicBlock *after = appendBlock(), *then = appendBlock();
  builder.CreateCondBr(get(predicate), then, after);
  builder.SetInsertPoint(then);
  body();
  builder.CreateBr(after);
  builder.SetInsertPoint(after);
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

void HostEmitter::emitLoad(thread::LoadOp op) {
  Scalar active = get(op.getPred(), builder.getTrue());
  Scalar site = addSite(
      op, getAccess("load", op.getResult(0).getType(), op.getNumResults()));
  bool isCondition = llvm::any_of(
      op.getWords(), [&](Value word) { return conditions.contains(word); });
  Scalar memory = call(op.getIsVolatile() ? rt::loadVolatile
                       : isCondition      ? rt::loadCondition
                                          : rt::loadGlobal,
                       {thread, site, get(op.getAddress()), active});
  Scalars words = loadAll(memory, op.getResultTypes());
  for (auto [word, fill] : llvm::zip(words, getAll(op.getFill()))) {
    auto *known = dyn_cast<llvm::Constant>(fill);
    if (!known || !known->isNullValue())
      word = select(active, word, fill);
  }
  define(op, words);
}

void HostEmitter::emitStore(thread::StoreOp op) {
  ValueRange words = op.getWords();
  Scalar site = addSite(
      op, StoreSite{getAccess("store", words[0].getType(), words.size()),
                    op.getContinues()});
  Scalar memory =
      call(thread::isShared(op.getAddress()) ? HostFunction(rt::storeShared)
                                             : rt::storeGlobal,
           {thread, site, get(op.getAddress()),
            get(op.getPred(), builder.getTrue())});
  storeAll(memory, getAll(words));
}

template <typename OpT>
void HostEmitter::emitAtomic(OpT op, Combiner combiner, ValueRange operands) {
  Type type = operands[0].getType();
  size_t count = combiner == Combiner::CompareAndSwap ? 1 : operands.size();
  Scalar site = addSite(
      op, AtomicSite{getAccess("atomic", type, count), combiner,
                     getElement(type), thread::isShared(op.getAddress()),
                     tile::acquires(op.getSem()), tile::releases(op.getSem()),
                     op.getScope() != tile::MemoryScope::Cta});
  storeAll(scratch, getAll(operands));
  emitIf(op.getPred(), [&] {
    call(rt::atomic, {thread, site, get(op.getAddress()), scratch});
  });
  define(op, loadAll(scratch, op->getResultTypes()));
}

void HostEmitter::emitFence(LLVM::FenceOp op) {
  // A program runs on one host thread, and only barriers order its threads.
  if (op.getSyncscope() == "block")
    return;
  LLVM::AtomicOrdering ordering = op.getOrdering();
  call(rt::fence, {thread, constant(ordering != LLVM::AtomicOrdering::release),
                   constant(ordering != LLVM::AtomicOrdering::acquire)});
}

//===----------------------------------------------------------------------===//
// Tensor cores
//===----------------------------------------------------------------------===//

void HostEmitter::emitWgmma(thread::WgmmaOp op) {
  // A chain of wgmmas works in one place, and loads that nothing else uses are
  // dropped.
  Scalars inputs = getAll(op.getAccumulators());
  auto previous = accumulators.find(inputs.empty() ? nullptr : inputs[0]);
  Scalar place = nullptr;
  if (previous != accumulators.end() && previous->second.second == inputs) {
    place = previous->second.first;
    accumulators.erase(previous);
  } else {
    place = allocate(4 * op.getNumResults());
    storeAll(place, inputs);
  }

  Scalar a = get(op.getA()[0]);
  if (op.hasRegisterA())
    storeAll(a = scratch, getAll(op.getA()));
  Scalar site = addSite(op, ProductSite{{nullptr, "wgmma"},
                                        getElement(op.getAType()),
                                        getElement(op.getBType()),
                                        op.getN(),
                                        !inputs.empty(),
                                        op.hasRegisterA(),
                                        op.getTransposeA(),
                                        op.getTransposeB()});
  Scalar number = call(rt::wgmma, {thread, site, a, get(op.getB()), place});
  Scalars results = loadAll(place, op.getResultTypes());
  define(op, results);
  accumulators[results[0]] = {place, results};
  for (Value result : op.getResults())
    if (inFlight.isWatched(result))
      writers[result] = number;
}

void HostEmitter::emitCarry(Operation *op, bool waits) {
  define(op, getAll(op->getOperands()));
  llvm::SmallDenseMap<Scalar, Scalar> afterWait;
  for (auto [input, output] : llvm::zip(op->getOperands(), op->getResults())) {
    if (!inFlight.isWatched(output))
      continue;
    Scalar writer = writers.at(input);
    Scalar &after = afterWait[writer];
    if (!after)
      after = waits ? call(rt::keepIfRunning, {thread, writer}) : writer;
    writers[output] = after;
  }
}

void HostEmitter::checkAccumulators(Operation *op) {
  for (OpOperand &use : op->getOpOperands()) {
    if (!inFlight.isDoubtful(use))
      continue;
    Scalar writer = writers.at(use.get());
    if (checkedWriters.insert(writer).second)
      call(rt::useAccumulator, {thread, addSite(op, "use"), writer});
  }
}

//===----------------------------------------------------------------------===//
// The other thread ops
//===----------------------------------------------------------------------===//

void HostEmitter::emitCvtFp8(thread::CvtFp8Op op) {
  bool isE4M3 = isa<Float8E4M3FNType>(op.getFormat());
  Scalars in = getAll(op.getInputs()), halves;
  for (unsigned i = 0; i < 2; ++i) {
    if (op.packs()) {
      halves.push_back(call(isE4M3 ? roundToE4M3 : roundToE5M2,
                            widen(in[i], op.getOperand(i).getType())));
      continue;
    }
    Scalar byte = builder.CreateAnd(builder.CreateLShr(in[0], 8ull * i), 0xff);
    halves.push_back(round(call(isE4M3 ? extendE4M3 : extendE5M2, byte),
                           op.getResult(i).getType()));
  }
  if (op.packs())
    halves = {builder.CreateTrunc(
        builder.CreateOr(halves[0], builder.CreateShl(halves[1], 8)),
        builder.getInt16Ty())};
  define(op, halves);
}

TextSite HostEmitter::makeText(const char *name, StringRef text) {
  return {{nullptr, name},
          llvm::StringSaver(storage.allocator).save(text).data()};
}

void HostEmitter::emitPrint(thread::PrintOp op) {
  Scalars words;
  for (Value value : op.getArgs()) {
    Scalar word = get(value);
    if (isa<FloatType>(value.getType()))
      word = builder.CreateFPExt(word, builder.getDoubleTy());
    else if (isa<LLVM::LLVMPointerType>(value.getType()))
      word = call(rt::getAddress, {thread, word});
    else
      word = builder.CreateZExt(word, builder.getInt64Ty());
    words.push_back(word);
  }
  storeAll(scratch, words);
  call(rt::print, {addSite(op, makeText("print", op.getFormat())), scratch});
}

bool HostEmitter::emitThreadOp(Operation *op) {
  auto callOnBarrier = [&](auto op, const HostFunction &callee,
                           const char *name, auto... rest) {
    emitIf(op.getPred(), [&] {
      call(callee, {thread, addSite(op, name), get(op.getBarrier()), rest...});
    });
  };
  bool isKnown = true;
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](thread::LoadOp op) { emitLoad(op); })
      .Case([&](thread::StoreOp op) { emitStore(op); })
      .Case([&](thread::AtomicOp op) {
        emitAtomic(op, getCombiner(op.getKind()), op.getValues());
      })
      .Case([&](thread::AtomicCASOp op) {
        emitAtomic(op, Combiner::CompareAndSwap,
                   {op.getExpected(), op.getValue()});
      })
      .Case([&](thread::CpAsyncOp op) {
        uint32_t bytes = op.getBytes();
        Scalar site =
            addSite(op, AccessSite{{nullptr, "cp.async"}, bytes, bytes});
        emitIf(op.getPred(), [&] {
          call(rt::cpAsync,
               {thread, site, get(op.getDestination()), get(op.getSource()),
                get(op.getSourceBytes(), constant(bytes))});
        });
      })
      .Case([&](thread::MBarrierArriveOp op) {
        callOnBarrier(op, rt::mbarrierArrive, "mbarrier arrival",
                      /*bytes=*/constant(0));
      })
      .Case([&](thread::MBarrierWaitOp op) {
        callOnBarrier(op, rt::mbarrierWait, "mbarrier wait",
                      get(op.getParity()));
      })
      .Case([&](thread::MmaOp op) {
        Scalars registers = getAll(op.getAccumulators());
        registers.append(getAll(op.getA()));
        registers.append(getAll(op.getB()));
        storeAll(scratch, registers);
        ProductSite site{{nullptr, "mma.sync"},
                         getElement(op.getAType()),
                         getElement(op.getBType()),
                         /*n=*/8,
                         /*accumulates=*/true};
        call(rt::mma, {thread, addSite(op, site), scratch});
        define(op, loadAll(scratch, op.getResultTypes()));
      })
      .Case([&](thread::WgmmaOp op) { emitWgmma(op); })
      .Case([&](thread::WgmmaFenceOp op) { emitCarry(op, /*waits=*/false); })
      .Case([&](thread::WgmmaWaitOp op) {
        call(rt::wgmmaWait,
             {thread, addSite(op, "wgmma wait"), constant(op.getPending()),
              constant(!op.getInputs().empty())});
        emitCarry(op, /*waits=*/true);
      })
      .Case([&](thread::CvtFp8Op op) { emitCvtFp8(op); })
      .Case([&](thread::PrintOp op) {
        emitIf(op.getPred(), [&] { emitPrint(op); });
      })
      .Case([&](thread::AssertFailOp op) {
        Scalar site = addSite(op, makeText("assertion", op.getMessage()));
        emitIf(op.getPred(), [&] { call(rt::failAssertion, {thread, site}); });
      })
      .Case([&](thread::ExpectOp op) {
        HintSite site{makeText("hint", op.getMessage()), op.getOnlyReads()};
        call(rt::expect, {thread, addSite(op, site), get(op.getCondition()),
                          get(op.getAddress())});
      })
      .Default([&](Operation *) { isKnown = emitProbeOp(op); });
  return isKnown;
}
