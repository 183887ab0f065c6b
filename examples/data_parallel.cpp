// Trains one model on several processes: mpirun -np 2 data_parallel. It also runs without mpirun.

#include <cstdio>
#include <plumb/plumb.h>

using namespace plumb;

/// Whether a point lies outside a circle. Every rank draws the same points.
std::shared_ptr<const Dataset> points(int64_t count, uint64_t seed) {
  Random random(seed);
  const Tensor places = random_normal({count, 2}, 1, random);
  const Tensor is_outside = sum(square(places), {1}) > 1.4;
  return tensor_dataset(places, is_outside.to(DType::int64));
}

int main() {
  const Team team = Team::join();
  const auto device =
      has_gpu() ? cuda_device({.index = team.gpu_index()}) : cpu_device({.threads = team.threads()});
  const Sequential model(Linear(2, 32), BatchNorm(32), ReLU(), Linear(32, 2));

  TrainingStep training(device, model, cross_entropy, Adam(model.parameters(), {.lr = 1e-2}));
  DataParallel ranks(team, training, {.balance = Balance::adaptive});
  fit(ranks, *training_batches(points(8000, 1), /*the whole batch*/ 128, /*seed=*/1), {.epochs = 3});

  EvaluationStep scoring(device, model, cross_entropy);
  const double accuracy = *evaluate(team, scoring, *evaluation_batches(points(1000, 2), 100)).accuracy;
  if (team.leads()) std::printf("accuracy on %d ranks: %.3f\n", team.size(), accuracy);
  return accuracy > 0.93 ? 0 : 1;
}
