//===- TidyScope.cpp - Keeps clang-tidy out of other people's headers -----===//
//
// clang-tidy reports nothing in system headers, but still loads and walks every
// declaration there, which for MLIR is nine tenths of its time. tidy.py loads
// this plugin, whose one check narrows the walk for all the others.
//
//===----------------------------------------------------------------------===//

#include "clang-tidy/ClangTidyCheck.h"
#include "clang-tidy/ClangTidyModule.h"

using namespace clang;
using namespace clang::tidy;
using ast_matchers::MatchFinder;

namespace {

struct ScopeCheck : ClangTidyCheck {
  using ClangTidyCheck::ClangTidyCheck;

  /// The unit is matched before its children are visited.
  void registerMatchers(MatchFinder *finder) override {
    finder->addMatcher(ast_matchers::translationUnitDecl(), this);
  }

  void check(const MatchFinder::MatchResult &result) override {
    std::vector<Decl *> own;
    // This range leaves out the precompiled header.
    for (Decl *decl : result.Context->getTranslationUnitDecl()->noload_decls())
      if (!result.SourceManager->isInSystemHeader(decl->getLocation()))
        own.push_back(decl);
    result.Context->setTraversalScope(own);
  }
};

struct ScopeModule : ClangTidyModule {
  void addCheckFactories(ClangTidyCheckFactories &factories) override {
    factories.registerCheck<ScopeCheck>("tegula-scope");
  }
};

} // namespace

static ClangTidyModuleRegistry::Add<ScopeModule>
    registration("tegula", "Narrows the traversal to the project's code.");
