//===- Ordering.cpp - Which accesses of a program are ordered -------------===//

#include "Ordering.h"

#include "Vectorized.h"

#include <algorithm>
#include <tuple>

using namespace tegula::sim;

void Clocks::add(Epoch epoch) {
  if (epoch.clock == 0)
    return;
  if (epoch.agent >= clocks.size())
    clocks.resize(epoch.agent + 1);
  clocks[epoch.agent] = std::max(clocks[epoch.agent], epoch.clock);
}

TEGULA_VECTORIZED static void raiseTo(uint32_t *clocks, const uint32_t *others,
                                      size_t count) {
  for (size_t i = 0; i < count; ++i)
    clocks[i] = std::max(clocks[i], others[i]);
}

void Clocks::add(const Clocks &other) {
  if (other.clocks.size() > clocks.size())
    clocks.resize(other.clocks.size());
  raiseTo(clocks.data(), other.clocks.data(), other.clocks.size());
}

void Release::add(Viewpoint &thread) {
  const Viewpoint::Snapshot &now = thread.now, &atFence = thread.atFence;
  if (now.shared && now.shared != lastShared) {
    gathered.ordered.add(now.shared->ordered);
    gathered.fenced.add(now.shared->fenced);
    lastShared = now.shared;
  }
  if (atFence.shared && atFence.shared != lastFenced) {
    gathered.fenced.add(atFence.shared->ordered);
    lastFenced = atFence.shared;
  }
  gathered.ordered.add(now.copies);
  gathered.ordered.add(now.own);
  gathered.fenced.add(atFence.copies);
  gathered.fenced.add(atFence.own);
  ++thread.now.own.clock;
}

void Lessons::teach(Viewpoint &thread, Epoch epoch, const Knowledge *implied) {
  KnowledgeRef &shared = thread.now.shared;
  if (epoch.clock == 0 || (shared && shared->ordered.covers(epoch)))
    return;
  for (const Lesson &lesson : recent) {
    if (lesson.before == shared && lesson.epoch.agent == epoch.agent &&
        lesson.epoch.clock == epoch.clock) {
      shared = lesson.after;
      return;
    }
  }
  auto *after = shared ? new Knowledge(*shared) : new Knowledge();
  after->ordered.add(epoch);
  if (implied) {
    after->ordered.add(implied->ordered);
    after->fenced.add(implied->fenced);
  }
  Lesson &lesson = recent[next++ % recent.size()];
  lesson = {epoch, shared, after};
  shared = lesson.after;
}

void Granule::dropRepeats(Accesses &accesses) {
  // Of an agent's accesses to the same bytes, only the latest matters.
  std::sort(accesses.begin(), accesses.end(),
            [](const Access &a, const Access &b) {
              return std::tie(a.agent, a.bytes, b.clock) <
                     std::tie(b.agent, b.bytes, a.clock);
            });
  accesses.erase(std::unique(accesses.begin(), accesses.end(), isRepeat),
                 accesses.end());
  accesses.reserve(2 * accesses.size());
}
