from common import RESULTS, make_llama, make_samples, report, weights_of
from transformers import Trainer, TrainingArguments

arguments = TrainingArguments(
    RESULTS / "checkpoints", use_cpu=True, per_device_train_batch_size=2, learning_rate=0.01
)
model, samples = make_llama(), make_samples()
trainer = Trainer(model, arguments, train_dataset=samples, eval_dataset=samples)
losses = [trainer.train().training_loss, trainer.evaluate()["eval_loss"]]
report({"losses": losses, "weights": weights_of(model)})
