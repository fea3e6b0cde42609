import lightning
import torch
from common import RESULTS, make_llama, make_samples, report, weights_of


class Llama(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.model = make_llama()

    def training_step(self, batch):
        loss = self.model(**batch).loss
        self.log("loss", loss, sync_dist=True)
        return loss

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


trainer = lightning.Trainer(
    accelerator="cpu", devices=2, strategy="ddp", max_epochs=1, default_root_dir=RESULTS
)
model = Llama()
trainer.fit(model, torch.utils.data.DataLoader(make_samples(), batch_size=2))
report({"loss": trainer.callback_metrics["loss"], "weights": weights_of(model)})
