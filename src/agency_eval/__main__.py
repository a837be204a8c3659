from agency_eval.cli.main import agency_eval_script

if __name__ == "__main__":
    agency_eval_script()
