// Two more ways onto a CUDA stream, for ctypes to call: a stand-in's launch, and a batch of launches as a graph.
#ifdef __CUDACC__
#include <cuda.h>
#include <dlfcn.h>

#include <algorithm>
#include <list>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include "launch_cuda.hpp"

namespace {

using granum::Stream;
using Values = std::vector<int64_t>;

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

// The driver is looked up, since a node that only builds has none to link with.
#define DRIVER(function, ...)                                                                                    \
  do {                                                                                                           \
    static const auto call = reinterpret_cast<decltype(&function)>(dlsym(dlopen("libcuda.so.1", RTLD_LAZY), #function)); \
    check(cudaError_t(call(__VA_ARGS__)));                                                                       \
  } while (false)

// Unlike the runtime, the driver does not give a new thread its context.
void use_device(const Stream* stream) {
  static thread_local bool done;
  if (!done) check(cudaSetDevice(stream->space.cuda_device()));
  done = true;
}

// The range, and the value of each pair of words.
void look_up(const int64_t* words, int64_t count, const char* table, Values& values) {
  granum::Arguments arguments(words, table);
  values.assign({arguments.begin, arguments.end});
  while (arguments.words < words + count) values.push_back(arguments.word());
}

}  // namespace

extern "C" const char* granum_load_stand_in(const char* image, CUfunction* function, Stream* stream) try {
  use_device(stream);
  CUmodule module;
  DRIVER(cuModuleLoadData, &module, image);
  DRIVER(cuModuleGetFunction, function, module, "stand_in");
  return nullptr;
} catch (const std::exception& error) {
  return granum::failure(error);
}

extern "C" const char* granum_run_stand_in(CUfunction function, int team, int reduces, int count, const int64_t* words,
                                           const char* table, Stream* stream) try {
  static thread_local Values values;
  use_device(stream);
  look_up(words, count, table, values);
  void* parameters[] = {values.data(), &stream->meeting};
  const auto run = [&](int64_t threads) {
    DRIVER(cuLaunchKernel, function, (threads + team - 1) / team, 1, 1, team, 1, 1, 0, stream->space.cuda_stream(), parameters, nullptr);
  };
  if (reduces) run(granum::reducing_threads(words[1] - words[0]));
  for (; !reduces && values[0] < words[1]; values[0] = values[1]) {
    values[1] = values[0] + std::min(words[1] - values[0], granum::longest_launch);
    run(values[1] - values[0]);
  }
  return nullptr;
} catch (const std::exception& error) {
  return granum::failure(error);
}

#ifdef GRANUM_HAS_GRAPHS

struct granum::Node {
  cudaGraphExec_t graph;
  cudaGraphNode_t handle;
  cudaKernelNodeParams parameters;
  Values values;  // that it has now
};

void granum::renew(Node& node, void* closure, int64_t threads) {
  node.parameters.kernelParams = &closure;
  node.parameters.gridDim.x = (threads + node.parameters.blockDim.y - 1) / node.parameters.blockDim.y;
  check(cudaGraphExecKernelNodeSetParams(node.graph, node.handle, &node.parameters));
}

namespace {

using Entry = const char* (*)(const int64_t*, const char*, Stream*);
using Caller = int (*)(int, cudaStream_t);  // has Python queue another library's work, which is named by its number

// As Python packs it. The words follow, and then the table.
struct Held {
  enum : int64_t { follow, call };  // in place of an entry point; a call's word tells it from other calls
  int64_t lane, entry, count, table_bytes;

  bool is_launch() const { return entry > call; }
  const int64_t* words() const { return reinterpret_cast<const int64_t*>(this + 1); }
  const char* table() const { return reinterpret_cast<const char*>(words() + count); }
  const Held* next() const { return reinterpret_cast<const Held*>(table() + table_bytes); }

  void launch(Stream* stream) const {
    if (const char* error = reinterpret_cast<Entry>(entry)(words(), table(), stream)) throw std::runtime_error(error);
  }
};

// The compute stream, and the boundary stream, which forks from it and joins it within a batch.
struct Lanes {
  Stream* streams[2];

  cudaStream_t native(int64_t lane) const { return streams[lane]->space.cuda_stream(); }

  void follow(int64_t lane) const {
    static cudaEvent_t reached;
    if (!reached) check(cudaEventCreateWithFlags(&reached, cudaEventDisableTiming));
    check(cudaEventRecord(reached, native(1 - lane)));
    check(cudaStreamWaitEvent(native(lane), reached, 0));
  }
};

struct Batch {
  std::vector<const Held*> all, launches;
  std::vector<Values> values;  // of each launch; there may be more, from an earlier batch
  Caller caller;

  template <class AfterLaunch>
  void run(const Lanes& lanes, const AfterLaunch& after_launch) const {
    int calls = 0;
    for (const Held* held : all) {
      if (held->is_launch()) held->launch(lanes.streams[held->lane]), after_launch(lanes.native(held->lane));
      else if (held->entry == Held::follow) lanes.follow(held->lane);
      else if (caller(calls++, lanes.native(held->lane)) != 1) throw std::runtime_error("a library's call has failed");
    }
  }

  // What a graph cannot change.
  Values outline() const {
    Values found;
    for (const Held* held : all) found.insert(found.end(), {held->lane, held->entry, held->entry == Held::call ? *held->words() : 0});
    return found;
  }
};

class Graph {
  cudaGraph_t captured = nullptr;
  cudaGraphExec_t ready = nullptr;
  std::vector<granum::Node> nodes;

  void note_node(cudaStream_t native, const Values& values) {
    cudaStreamCaptureStatus status;
    const cudaGraphNode_t* last;
    size_t count;
#if CUDART_VERSION >= 13000
    check(cudaStreamGetCaptureInfo(native, &status, nullptr, nullptr, &last, nullptr, &count));
#else
    check(cudaStreamGetCaptureInfo(native, &status, nullptr, nullptr, &last, &count));
#endif
    nodes.push_back({nullptr, last[0], {}, values});
  }

 public:
  Graph() = default;
  Graph(const Graph&) = delete;
  ~Graph() {
    if (ready) cudaGraphExecDestroy(ready);
    if (captured) cudaGraphDestroy(captured);
  }

  // Nobody else uses the recorders, so that no other thread's work gets into the graph.
  void capture(const Batch& batch, const Lanes& lanes, const Lanes& recorders) {
    Stream streams[] = {*lanes.streams[0], *lanes.streams[1]};
    for (int lane : {0, 1}) streams[lane].space = recorders.streams[lane]->space;
    check(cudaStreamBeginCapture(recorders.native(0), cudaStreamCaptureModeRelaxed));
    try {
      batch.run({{streams, streams + 1}}, [&](cudaStream_t native) { note_node(native, batch.values[nodes.size()]); });
    } catch (const std::exception&) {
      cudaStreamEndCapture(recorders.native(0), &captured);
      throw;
    }
    check(cudaStreamEndCapture(recorders.native(0), &captured));
    check(cudaGraphInstantiateWithFlags(&ready, captured, cudaGraphInstantiateFlagUseNodePriority));
    for (granum::Node& node : nodes) {
      node.graph = ready;
      check(cudaGraphKernelNodeGetParams(node.handle, &node.parameters));
    }
  }

  size_t changes(const Batch& batch) const {
    size_t count = 0;
    for (size_t k = 0; k < nodes.size(); ++k) count += nodes[k].values != batch.values[k];
    return count;
  }

  void run(const Batch& batch, const Lanes& lanes) {
    Stream streams[] = {*lanes.streams[0], *lanes.streams[1]};
    for (size_t k = 0; k < nodes.size(); ++k) {
      if (nodes[k].values == batch.values[k]) continue;
      Stream& stream = streams[batch.launches[k]->lane];
      stream.renewing = &nodes[k];
      batch.launches[k]->launch(&stream);
      nodes[k].values = batch.values[k];
    }
    check(cudaGraphLaunch(ready, lanes.native(0)));
  }
};

// The batches of one outline. They have several graphs, since buffers that are swapped come round again.
struct Sequence {
  int64_t seen = 0;
  std::list<Graph> graphs;
};

constexpr int64_t worth_a_graph = 4;  // sightings; each further graph takes twice as many
constexpr size_t graphs_of_a_sequence = 4, most_remembered = 1 << 16;  // launches
auto& sequences = *new std::map<Values, Sequence>;  // outlives the driver
size_t remembered;

// The one that is closest to the batch, if the batch has come often enough to have any.
Graph* graph_for(const Batch& batch, const Lanes& lanes, const Lanes& recorders) {
  if (remembered > most_remembered) sequences.clear(), remembered = 0;
  Sequence& sequence = sequences[batch.outline()];
  if (!sequence.seen++) remembered += batch.all.size();
  Graph* closest = nullptr;
  size_t fewest = batch.all.size() + 1;
  for (Graph& graph : sequence.graphs)
    if (const size_t changes = graph.changes(batch); changes < fewest) closest = &graph, fewest = changes;
  if (fewest && sequence.graphs.size() < graphs_of_a_sequence && sequence.seen >= worth_a_graph << sequence.graphs.size()) {
    std::list<Graph> made(1);
    made.front().capture(batch, lanes, recorders);
    closest = &made.front();
    sequence.graphs.splice(sequence.graphs.end(), made);
    remembered += 4 * batch.all.size();
  }
  return closest;
}

}  // namespace

// Each launch is one kernel over a range. `streams` has the lanes and then their recorders. `replayed` tells whether
// the batch went as a graph.
extern "C" const char* granum_submit(const void* packed, int count, Stream* const* streams, Caller caller, int* replayed) try {
  static Batch batch;
  const Lanes lanes{{streams[0], streams[1]}}, recorders{{streams[2], streams[3]}};
  use_device(streams[0]);
  auto* held = static_cast<const Held*>(packed);
  batch.all.clear(), batch.launches.clear(), batch.caller = caller;
  batch.values.resize(std::max<size_t>(count, batch.values.size()));
  for (int k = 0; k < count; ++k, held = held->next()) {
    batch.all.push_back(held);
    if (!held->is_launch()) continue;
    look_up(held->words(), held->count, held->table(), batch.values[batch.launches.size()]);
    batch.launches.push_back(held);
  }
  Graph* graph = count > 1 ? graph_for(batch, lanes, recorders) : nullptr;
  *replayed = graph != nullptr;
  if (graph) graph->run(batch, lanes);
  else batch.run(lanes, [](cudaStream_t) {});
  return nullptr;
} catch (const std::exception& error) {
  return granum::failure(error);
}

#endif
#endif
