from common import RANK, RESULTS, generate, make_llama, report
from transformers import AutoModelForCausalLM

folder = RESULTS / f"model{RANK}"
make_llama().save_pretrained(folder)
report(generate(AutoModelForCausalLM.from_pretrained(folder, tp_plan="auto")))
