import torch
from accelerate import Accelerator
from common import make_llama, make_samples, report, weights_of

accelerator = Accelerator(cpu=True)
model = make_llama()
model, optimizer, batches = accelerator.prepare(
    model,
    torch.optim.SGD(model.parameters(), lr=0.1),
    torch.utils.data.DataLoader(make_samples(), batch_size=2),
)
losses = []
for batch in batches:
    optimizer.zero_grad()
    loss = model(**batch).loss
    accelerator.backward(loss)
    optimizer.step()
    losses.append(accelerator.gather(loss.detach()))
report({"losses": losses, "weights": weights_of(model)})
